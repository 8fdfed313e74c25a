// One step of PageRank over documents {_id, value: {rank, links}}, in which
// every page has a link. Its output has the same form, so repeat it from one
// collection into another until the ranks settle:
//
//   tranche run pagerank.js --db web --collection odd --out even --scope '{"pages": 4}'
const damping = 0.85;

function map() {
  const { rank, links } = this.value;
  emit(this._id, { rank: 0, links });
  for (const link of links) emit(link, { rank: rank / links.length, links: [] });
}

function reduce(page, parts) {
  const total = { rank: 0, links: [] };
  for (const part of parts) {
    total.rank += part.rank;
    total.links = total.links.concat(part.links);
  }
  return total;
}

function finalize(page, total) {
  return { rank: (1 - damping) / pages + damping * total.rank, links: total.links };
}

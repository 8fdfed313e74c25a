// Whether the two users of each pair follow each other. Both name the pair in
// the same order, so a pair that is emitted twice is mutual.
function map() {
  for (const other of this.follows) emit(this._id < other ? { a: this._id, b: other } : { a: other, b: this._id }, 1);
}

function reduce(pair, counts) {
  return Array.sum(counts);
}

function finalize(pair, count) {
  return count === 2;
}

// How often each word occurs, whatever its case.
function map() {
  for (const word of this.text.toLowerCase().match(/[a-z]+/g) || []) emit(word, 1);
}

function reduce(word, counts) {
  return Array.sum(counts);
}

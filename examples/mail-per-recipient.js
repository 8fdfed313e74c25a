// How many messages each address has received.
function map() {
  for (const address of this.to) emit(address, 1);
}

function reduce(address, counts) {
  return Array.sum(counts);
}

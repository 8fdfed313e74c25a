// How many flights left each airport, and their mean delay in minutes.
function map() {
  emit(this.origin, { flights: 1, delay: this.delay });
}

function reduce(origin, parts) {
  const total = { flights: 0, delay: 0 };
  for (const part of parts) {
    total.flights += part.flights;
    total.delay += part.delay;
  }
  return total;
}

function finalize(origin, total) {
  total.meanDelay = Math.round((total.delay / total.flights) * 10) / 10;
  return total;
}

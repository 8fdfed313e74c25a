// Requests and their mean latency for each hour and status. A mean cannot be
// added up, so reduce keeps a count and a sum, and finalize divides them.
const hour = 60 * 60 * 1000;

function map() {
  const start = new Date(Math.floor(this.at.getTime() / hour) * hour);
  emit({ hour: start, status: this.status }, { requests: 1, ms: this.ms });
}

function reduce(key, parts) {
  const total = { requests: 0, ms: 0 };
  for (const part of parts) {
    total.requests += part.requests;
    total.ms += part.ms;
  }
  return total;
}

function finalize(key, total) {
  return { requests: total.requests, meanMs: total.ms / total.requests };
}

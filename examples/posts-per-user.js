// How many posts each user has written, and when the first and the latest appeared.
function map() {
  const at = this.at.getTime();
  emit(this.user, { posts: 1, first: at, latest: at });
}

function reduce(user, parts) {
  const total = { posts: 0, first: Infinity, latest: -Infinity };
  for (const part of parts) {
    total.posts += part.posts;
    total.first = Math.min(total.first, part.first);
    total.latest = Math.max(total.latest, part.latest);
  }
  return total;
}

function finalize(user, total) {
  return { posts: total.posts, first: new Date(total.first), latest: new Date(total.latest) };
}

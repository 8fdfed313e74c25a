// Cuts each user's clicks into sessions, wherever half an hour passes without one.
const pause = 30 * 60 * 1000;

function map() {
  emit(this.user, { times: [this.at.getTime()] });
}

function reduce(user, parts) {
  let times = [];
  for (const part of parts) times = times.concat(part.times);
  return { times };
}

function finalize(user, all) {
  const sessions = [];
  let last = -Infinity;
  for (const time of all.times.sort((a, b) => a - b)) {
    if (time - last > pause) sessions.push({ start: new Date(time), clicks: 0 });
    sessions[sessions.length - 1].clicks++;
    last = time;
  }
  return sessions;
}

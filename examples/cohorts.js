// Of the users who joined in each month, how many came back 0, 1, 2... months later.
const monthOf = (date) => date.getUTCFullYear() * 12 + date.getUTCMonth();

function map() {
  const cohort = this.joined.toISOString().slice(0, 7);
  const ages = this.visits.map((visit) => monthOf(visit) - monthOf(this.joined));
  ages.forEach((age, i) => {
    if (ages.indexOf(age) === i) emit({ cohort, age }, 1);
  });
}

function reduce(key, users) {
  return Array.sum(users);
}

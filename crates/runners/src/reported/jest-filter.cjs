// Keeps the chosen files among those that the user's own patterns select. Jest before version 30 wants objects.
const chosen = JSON.parse(process.env.SWITCHBACK_FILES);

module.exports = async (paths) => {
  const kept = paths.filter((path) => chosen.includes(path));
  return { filtered: [...kept, ...kept.map((test) => ({ test }))] };
};

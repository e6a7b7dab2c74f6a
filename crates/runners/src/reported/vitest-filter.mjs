// A reporter that keeps the chosen files among those that the user's own filters select. Before version 3, Vitest runs them all.
const chosen = JSON.parse(process.env.SWITCHBACK_FILES);

export default class Filter {
  onInit({ specifications }) {
    const find = specifications?.getRelevantTestSpecifications?.bind(specifications);
    if (!find) return;
    specifications.getRelevantTestSpecifications = async (filters) => {
      return (await find(filters)).filter(({ moduleId }) => chosen.includes(moduleId));
    };
  }
}

export function converter(units) {
  return (amount, from, to) => {
    const unknown = [from, to].find((unit) => !Object.hasOwn(units, unit));
    if (unknown !== undefined) throw new Error(`there is no unit ${unknown}`);
    if (units[from].quantity !== units[to].quantity) throw new Error(`${from} and ${to} measure different things`);
    return Number(((amount * units[from].factor) / units[to].factor).toPrecision(12));
  };
}

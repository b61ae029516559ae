// Where the keyboard's focus goes when the button that had it is gone.

const ITEM = "main :is(article, .group)";

/** Call it before drawing. Afterwards, the function that it returns moves a lost focus to the next item of its list. */
export function keepPlace() {
  const focused = document.activeElement;
  const item = focused.closest(ITEM);
  const siblings = item ? [...item.parentElement.children].filter((sibling) => sibling.matches(ITEM)) : [];
  const at = siblings.indexOf(item);
  const nearestFirst = [...siblings.slice(at), ...siblings.slice(0, at).reverse()];
  return () => {
    if (focused.isConnected) return;
    const controls = [...(nearestFirst.find((sibling) => sibling.isConnected)?.querySelectorAll("a, button") ?? [])];
    // The focus moves to a button only if that asks first, so that a second Enter cannot start anything.
    const same = controls.find(({ textContent }) => textContent === focused.textContent && textContent.endsWith("…"));
    (same ?? controls.find((control) => control.matches("a")) ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  };
}

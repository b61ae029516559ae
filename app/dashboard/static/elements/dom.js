// Views describe elements with `h`, and `render` changes only what differs from the last description.
// Nodes that stay keep their focus, selection, scroll position and open state. Strings only ever become text nodes.

const described = new WeakMap();

/** Besides attributes, `props` may hold `key` (identity in a list), `on<event>`, `--custom-properties` and `.properties`. */
export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children };
}

export function render(parent, children) {
  const wanted = new Map(identified(children, ""));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = described.get(node)?.id;
    if (wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? (child.tag ? document.createElement(child.tag) : document.createTextNode(""));
    if (child.tag) updateElement(node, child);
    else updateText(node, child);
    described.set(node, { id, props: child.props });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// An absent child still counts as a position, so its siblings keep their identity when it comes or goes.
function* identified(child, path) {
  if (Array.isArray(child)) {
    for (const [index, item] of child.entries()) {
      const key = item?.props?.key;
      yield* identified(item, `${path}/${key === undefined ? index : JSON.stringify(String(key))}`);
    }
  } else if (child?.tag) {
    yield [`${path}<${child.tag}`, child];
  } else if (child !== null && child !== undefined && child !== false) {
    yield [path, String(child)];
  }
}

function updateElement(element, { props, children }) {
  const before = described.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || name.startsWith(".") || value === before[name]) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name.startsWith("--")) element.style.setProperty(name, value ?? "");
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  render(element, children);
  // A select takes its value only once it has its options. What is being typed stays until the description changes.
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith(".") && value !== before[name] && element[name.slice(1)] !== value) element[name.slice(1)] = value;
  }
}

function updateText(node, text) {
  if (node.data !== text && !isSelectedAge(node)) node.data = text;
}

// An age changes at every poll, and new text would move a selection that ends in it.
function isSelectedAge(node) {
  return node.parentElement?.matches("time") && getSelection().type === "Range" && getSelection().containsNode(node, true);
}

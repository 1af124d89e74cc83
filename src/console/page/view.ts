import { browser, type DomElement, type DomNode } from './browser.ts';

type Handler = (event: { readonly target: { readonly value: string } }) => void;
type Attributes = Readonly<Record<string, string | number | Handler | undefined>>;

/** A string only ever becomes a text node, so nothing that users wrote can turn into markup. */
export type Child = View | string | false | undefined;

export interface View {
  readonly tag: string;
  readonly attributes: Attributes;
  readonly children: readonly Child[];
}

const HTML = 'http://www.w3.org/1999/xhtml';
const SVG = 'http://www.w3.org/2000/svg';
const drawn = new WeakMap<DomNode, Attributes>();

/** `selector` is a tag with any classes, as in `p.quiet`. An element whose `id` changes is made anew. */
export function h(selector: string, attributes: Attributes, ...children: Child[]): View {
  const [tag, ...classes] = selector.split('.');
  return { tag: tag!, attributes: { class: classes.join(' ') || undefined, ...attributes }, children };
}

/** Changes only what differs, so that focus, selections and open details outlast each refresh. */
export function draw(parent: DomElement, children: readonly Child[]): void {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    const node = typeof child === 'object' ? drawElement(old, child) : drawText(old, child || '');
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.childNodes[children.length]!.remove();
}

function drawText(old: DomNode | undefined, text: string): DomNode {
  return old?.nodeName === '#text' && old.nodeValue === text ? old : browser.document.createTextNode(text);
}

function drawElement(old: DomNode | undefined, { tag, attributes, children }: View): DomElement {
  const fits = old?.nodeName.toLowerCase() === tag && drawn.get(old)?.id === attributes.id;
  const element = fits
    ? (old as DomElement)
    : browser.document.createElementNS(['svg', 'path'].includes(tag) ? SVG : HTML, tag);
  const before = drawn.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith('on')) Object.assign(element, { [name]: value });
    else if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  drawn.set(element, attributes);
  draw(element, children);
  return element;
}

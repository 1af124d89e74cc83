// As much of the browser as the page uses. TypeScript's own DOM library would add its globals to the server's code too.

export interface DomNode {
  readonly nodeName: string;
  nodeValue: string | null;
  remove(): void;
  replaceWith(node: DomNode): void;
}

export interface DomElement extends DomNode {
  readonly childNodes: ArrayLike<DomNode>;
  append(node: DomNode): void;
  setAttribute(name: string, value: string): void;
  removeAttribute(name: string): void;
}

interface Browser {
  readonly document: {
    readonly body: DomElement;
    readonly hidden: boolean;
    title: string;
    createElementNS(namespace: string, tag: string): DomElement;
    createTextNode(text: string): DomNode;
  };
  readonly sessionStorage: { getItem(key: string): string | null; setItem(key: string, value: string): void };
  confirm(question: string): boolean;
}

export const browser = globalThis as unknown as Browser;

/** A name or a server's error must not be able to move the cursor. */
export function printable(text: string): string {
  return text.replaceAll(/[^\P{Cc}\n]/gu, '?');
}

/** A place in one server's binlog files. It means nothing on another server, so no stream resumes from it. */
export interface Place {
  readonly file: string;
  readonly offset: number;
}

export function isBefore(one: Place, other: Place): boolean {
  const fileNumber = ({ file }: Place): number => Number(file.split('.').at(-1));
  return (fileNumber(one) - fileNumber(other) || one.offset - other.offset) < 0;
}

import type { ColumnType } from '../../change/table.ts';

export const TEXT = 'String';
const MAX_DECIMAL_DIGITS = 76;

/** The type for a column, without `Nullable`. Dates and decimals may yet meet a value that only text can hold. */
export function warehouseType(type: ColumnType, isKey: boolean): string {
  switch (type.kind) {
    case 'boolean':
      return 'Bool';
    case 'integer':
      return `${type.unsigned ? 'U' : ''}Int${type.bits}`;
    case 'float':
      // NaN differs from itself, so would never replace its older row.
      return isKey ? TEXT : `Float${type.bits}`;
    case 'decimal': {
      const { precision = Infinity, scale = 0 } = type;
      return precision <= MAX_DECIMAL_DIGITS && scale >= 0 && scale <= precision
        ? `Decimal(${precision}, ${scale})`
        : TEXT;
    }
    case 'date':
      return 'Date32';
    case 'timestamp':
    case 'timestamptz':
      return `DateTime64(6, 'UTC')`;
    case 'uuid':
      return 'UUID';
    default:
      return TEXT;
  }
}

/** Whether every value of one type casts to the other unchanged. */
export function widens(from: string, to: string): boolean {
  if (from === to || to === TEXT) return true;
  const [old, wanted] = [from, to].map((type) => /^(U?)Int(\d+)$|^Decimal\((\d+), (\d+)\)$/.exec(type));
  if (!old || !wanted) return false;
  if (old[2] && wanted[2]) return +wanted[2] > +old[2] && (old[1] === 'U' || wanted[1] === '');
  return +wanted[4]! >= +old[4]! && +wanted[3]! - +wanted[4]! >= +old[3]! - +old[4]!;
}

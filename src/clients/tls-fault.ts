const TLS_FAULTS = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^ERR_(SSL|TLS|OSSL)|^EPROTO$/;

/** Whether Node's code for a failed connection blames the TLS settings, so that trying again would not help. */
export function isTlsFault(code: string | undefined): boolean {
  return TLS_FAULTS.test(code ?? '');
}

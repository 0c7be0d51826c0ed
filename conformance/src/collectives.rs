//! Operations that all ranks take part in.

cases![];

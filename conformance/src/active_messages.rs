//! Active messages.

cases![];

//! Access to another rank's window.

cases![];

//! Executables and shared libraries: symbols, debug info, pseudo probes and code.

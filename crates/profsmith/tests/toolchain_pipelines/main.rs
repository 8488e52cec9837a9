//! Runs the commands that the manual shows. Its recipes are whole pipelines with real callers,
//! and must give what they give with LLVM's tools.

#![cfg(all(feature = "toolchain-tests", target_os = "linux"))]

mod examples;
mod manual;
mod recipes;
mod shell;
#[path = "../support/mod.rs"]
mod support;

//! Switchback for other programs, over their own protocols. Start at [`mcp`], [`acp`] or [`env`].
//!
//! Invariant: a server only translates. Each request is one call of `switchback-workflows`, nothing but the protocol is
//! written to its output, and no message ends it.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod acp;
mod env;
mod mcp;
mod rpc;

pub use acp::acp;
pub use env::env;
pub use mcp::mcp;
pub use rpc::Streams;

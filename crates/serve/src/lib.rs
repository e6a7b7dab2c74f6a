//! Switchback for other programs, over their own protocols. Start at [`mcp`] or [`acp`].
//!
//! Invariant: a server only translates. Each request is one call of `switchback-workflows`, nothing but the protocol is
//! written to its output, and no message ends it.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod acp;
mod mcp;
mod rpc;

pub use acp::acp;
pub use mcp::mcp;
pub use rpc::Streams;

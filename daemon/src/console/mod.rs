//! The admin console: its pages, and the admin API behind tokens and sessions.

mod logins;

pub use logins::{Grant, Logins, SessionSecrets};

//! Why a lookup or a change was refused.

/// Each text is shown to the admin as it is.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("{cause:#}"))
    }
}

impl From<toolgate_policy::Invalid> for Error {
    fn from(invalid: toolgate_policy::Invalid) -> Self {
        Self::Invalid(invalid.to_string())
    }
}

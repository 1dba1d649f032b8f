//! Why a pod was not injected.

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{field}: {message}")]
    Field { field: String, message: String },
    #[error("metadata.annotations[{name}]: {message}")]
    Annotation { name: &'static str, message: String },
    #[error("template {name:?}: {message}")]
    Template { name: String, message: String },
    #[error("the injector's ConfigMap: {0}")]
    Config(String),
}

impl Error {
    pub(crate) fn field(field: impl Into<String>, message: impl ToString) -> Self {
        Self::Field { field: field.into(), message: message.to_string() }
    }

    pub(crate) fn annotation(name: &'static str, message: impl ToString) -> Self {
        Self::Annotation { name, message: message.to_string() }
    }

    pub(crate) fn template(name: &str, message: impl ToString) -> Self {
        Self::Template { name: name.to_owned(), message: message.to_string() }
    }
}

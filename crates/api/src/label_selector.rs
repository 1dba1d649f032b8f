//! Kubernetes' general label selector.

use mizzen_collections::{Labels, Requirement, Selector, Text};
use serde::Deserialize;

/// Unknown fields are refused, since skipping one would select more than was meant.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct LabelSelector(pub Selector);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    match_labels: Labels,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: Text,
    operator: Operator,
    #[serde(default)]
    values: Box<[Text]>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Written> for LabelSelector {
    fn from(written: Written) -> Self {
        let requirement = |Expression { key, operator, values }| match operator {
            Operator::In => Requirement::In(key, values),
            Operator::NotIn => Requirement::NotIn(key, values),
            Operator::Exists => Requirement::Exists(key),
            Operator::DoesNotExist => Requirement::DoesNotExist(key),
        };
        let requirements = written.match_expressions.into_iter().map(requirement).collect();
        Self(Selector { labels: written.match_labels, requirements })
    }
}

//! A place in an object, which may be empty, and the means to complain about it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::hash::Hash;
use std::sync::LazyLock;

use mizzen_api::Concern;
use serde_json::{Map, Value};

use crate::verdict::{self, Finding, Verdict};

const LONGEST_KEY_SHOWN: usize = 100;

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

pub(crate) struct Inspection<'a> {
    object: &'a Value,
    /// Each step with the position of the one before it. Paths are spelled out only for findings.
    steps: RefCell<Vec<(Option<usize>, Step<'a>)>>,
    verdict: RefCell<Verdict>,
}

/// Reading one that is absent or of another type gives an empty value. Null counts as absent, since
/// the API server drops it.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) value: &'a Value,
    step: Option<usize>,
    inspection: &'a Inspection<'a>,
}

pub(crate) fn inspect(object: &Value, check: impl FnOnce(Field<'_>)) -> Verdict {
    let inspection = Inspection { object, steps: RefCell::default(), verdict: RefCell::default() };
    check(Field { value: object, step: None, inspection: &inspection });
    inspection.verdict.take()
}

impl<'a> Field<'a> {
    pub(crate) fn get(self, key: &'a str) -> Self {
        self.child(Step::Key(key), &self.value[key])
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(move |(index, item)| self.child(Step::Index(index), item))
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        let set = entries.filter(|(_, value)| !value.is_null());
        set.map(move |(key, value)| (key.as_str(), self.child(Step::Key(key), value)))
    }

    fn child(self, step: Step<'a>, value: &'a Value) -> Self {
        let mut steps = self.inspection.steps.borrow_mut();
        steps.push((self.step, step));
        Self { value, step: Some(steps.len() - 1), ..self }
    }

    pub(crate) fn emptied(self) -> Self {
        static EMPTY: LazyLock<Value> = LazyLock::new(|| Value::Object(Map::new()));
        Self { value: &EMPTY, ..self }
    }

    /// The whole object that this is a part of.
    pub(crate) fn object(self) -> Self {
        Self { value: self.inspection.object, step: None, ..self }
    }

    pub(crate) fn metadata(self, key: &'a str) -> Self {
        self.object().get("metadata").get(key)
    }

    pub(crate) fn annotation(self, name: &'a str) -> Self {
        self.metadata("annotations").get(name)
    }

    pub(crate) fn namespace(self) -> &'a str {
        self.metadata("namespace").text_or("default")
    }

    pub(crate) fn is_set(self) -> bool {
        !self.value.is_null()
    }

    /// Whether it says more than its absence would: it is not `""`, `[]`, zero or false.
    pub(crate) fn is_filled(self) -> bool {
        match self.value {
            Value::Null => false,
            Value::Bool(value) => *value,
            Value::Number(_) => self.number() != 0.0,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(_) => true,
        }
    }

    pub(crate) fn any_filled(self, keys: &[&'a str]) -> bool {
        keys.iter().any(|key| self.get(key).is_filled())
    }

    pub(crate) fn text(self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    pub(crate) fn text_or(self, default: &'a str) -> &'a str {
        if self.text().is_empty() { default } else { self.text() }
    }

    pub(crate) fn number(self) -> f64 {
        self.value.as_f64().unwrap_or_default()
    }

    pub(crate) fn integer(self) -> i64 {
        self.number() as i64
    }

    /// The number of items or entries.
    pub(crate) fn count(self) -> usize {
        match self.value {
            Value::Array(items) => items.len(),
            Value::Object(map) => map.values().filter(|value| !value.is_null()).count(),
            _ => 0,
        }
    }

    pub(crate) fn refuse(self, message: impl Display) {
        verdict::add(&mut self.inspection.verdict.borrow_mut().errors, || {
            self.finding(Concern::Refused, message)
        });
    }

    pub(crate) fn warn(self, message: impl Display) {
        self.warn_of(Concern::General, message);
    }

    pub(crate) fn warn_of(self, concern: Concern, message: impl Display) {
        verdict::add(&mut self.inspection.verdict.borrow_mut().warnings, || {
            self.finding(concern, message)
        });
    }

    pub(crate) fn require(self, holds: bool, message: impl Display) {
        if !holds {
            self.refuse(message);
        }
    }

    pub(crate) fn warn_if(self, is_doubtful: bool, message: impl Display) {
        if is_doubtful {
            self.warn(message);
        }
    }

    /// `when` ends a sentence, as in "must not be set *with a redirect*".
    pub(crate) fn forbid(self, keys: &[&'a str], when: &str) {
        for field in keys.iter().map(|key| self.get(key)) {
            field.require(!field.is_filled(), format_args!("must not be set {when}"));
        }
    }

    pub(crate) fn demand(self, keys: &[&'a str], when: &str) {
        for field in keys.iter().map(|key| self.get(key)) {
            field.require(field.is_filled(), format_args!("is required {when}"));
        }
    }

    pub(crate) fn at_least_one_of(self, keys: &[&'a str]) {
        if !self.any_filled(keys) {
            self.refuse(format_args!("needs one of {}", keys.join(", ")));
        }
    }

    /// Here an empty value counts too.
    pub(crate) fn at_most_one_of(self, keys: &[&'a str]) {
        let mut set = keys.iter().filter(|key| self.get(key).is_set());
        if let (Some(first), Some(second)) = (set.next(), set.next()) {
            self.get(second).refuse(format_args!("must not be set with {first}"));
        }
    }

    fn finding(self, concern: Concern, message: impl Display) -> Finding {
        let steps = self.inspection.steps.borrow();
        let trail = Vec::from_iter(std::iter::successors(self.step, |&step| steps[step].0));
        let mut field = String::new();
        for step in trail.into_iter().rev() {
            match steps[step].1 {
                Step::Index(index) => _ = write!(field, "[{index}]"),
                Step::Key(key) => {
                    field.extend((!field.is_empty()).then_some('.'));
                    field.extend(key.escape_debug().take(LONGEST_KEY_SHOWN));
                }
            }
        }
        Finding { field, message: message.to_string(), concern }
    }
}

/// Refuses each field whose `identity` an earlier one has.
pub(crate) fn distinct<'a, T: Eq + Hash>(
    fields: impl Iterator<Item = Field<'a>>,
    identity: impl Fn(Field<'a>) -> T,
) {
    let mut seen = HashSet::new();
    for field in fields {
        field.require(seen.insert(identity(field)), "repeats an earlier one");
    }
}

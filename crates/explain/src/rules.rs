//! Holding a request to a proxy's ALLOW or DENY rules.

use std::cmp::Reverse;

use mizzen_collections::Text;

use crate::condition::{Condition, Truth};
use crate::flow::{Ending, Flow, Step};
use crate::walk::Walk;
use crate::{Cause, Miss};

pub(crate) struct Rule {
    pub(crate) name: RuleName,
    pub(crate) condition: Condition,
}

pub(crate) enum RuleName {
    /// That of a policy in an RBAC filter.
    Envoy(String),
    /// That of an Authorization, and the position of a group in it.
    Ztunnel(Text, usize),
}

pub(crate) const POLICY: &str = "policy";

impl Walk<'_> {
    /// The first rule that matches, or else the first that may.
    pub(crate) fn first_match<'a>(
        &self,
        rules: &[&'a Rule],
        flow: &Flow,
    ) -> (Truth, Option<&'a Rule>) {
        let mut found = (Some(false), None);
        for &rule in rules {
            match rule.condition.holds(flow, &self.asked) {
                Some(true) => return (Some(true), Some(rule)),
                None if found.1.is_none() => found = (None, Some(rule)),
                _ => {}
            }
        }
        found
    }

    /// `status` is what a denied request is told.
    pub(crate) fn deny_by(&self, rules: &[&Rule], status: Option<u16>, flow: &mut Flow) -> Step {
        let (truth, Some(rule)) = self.first_match(rules, flow) else { return Ok(()) };
        let reason = match &rule.name {
            RuleName::Envoy(name) if name.ends_with("-bad-CUSTOM-action") => {
                "a CUSTOM rule matches, and has no one provider to ask"
            }
            _ => "a DENY rule matches",
        };
        let denial = Ending::deny(reason).status(status).by(self.cause_of_rule(&rule.name));
        if truth.is_some() { Err(denial) } else { self.perhaps(denial, flow) }
    }

    /// `unsent` gives the rules that were written and that the proxy was not sent.
    pub(crate) fn allow_by(
        &self,
        rules: &[&Rule],
        unsent: impl FnOnce() -> Vec<Miss>,
        status: Option<u16>,
        flow: &mut Flow,
    ) -> Step {
        let denial = || Ending::deny("no ALLOW rule matches").status(status);
        match self.first_match(rules, flow) {
            (Some(true), Some(rule)) => {
                if flow.trail.is_told {
                    let cause = self.cause_of_rule(&rule.name);
                    flow.trail.allowed_by.clone_from(&cause);
                    flow.note_by(POLICY, || ("allowed".into(), cause));
                }
                Ok(())
            }
            (_, Some(rule)) => self.perhaps(denial().by(self.cause_of_rule(&rule.name)), flow),
            _ if flow.trail.is_told => Err(denial().near(self.nearest(rules, unsent(), flow))),
            _ => {
                let first = rules.first().and_then(|rule| self.cause_of_rule(&rule.name));
                Err(denial().by(first.map(|cause| Cause::new(cause.object, ""))))
            }
        }
    }

    /// Notes what rules in a dry run would have done, if that is to deny.
    pub(crate) fn try_out(&self, rules: &[&Rule], denies: bool, flow: &mut Flow) {
        if !flow.trail.is_told || rules.is_empty() {
            return;
        }
        let (truth, rule) = self.first_match(rules, flow);
        if truth == Some(denies) {
            let cause = match rule {
                Some(rule) => self.cause_of_rule(&rule.name),
                None => self.nearest(rules, Vec::new(), flow).map(|miss| miss.cause),
            };
            flow.note_by("dry run", || ("would be denied".into(), cause));
        }
    }

    /// A rule that matches nothing is the last resort, and one that the proxy lacks the last but one.
    fn nearest(&self, rules: &[&Rule], unsent: Vec<Miss>, flow: &Flow) -> Option<Miss> {
        let sent = rules.iter().filter_map(|rule| {
            let cause = self.cause_of_rule(&rule.name)?;
            Some(match cause.field.starts_with("spec.rules[") {
                true => {
                    let (unmet, passed) = rule.condition.unmet(flow);
                    ((0, unmet.len(), Reverse(passed)), Miss { cause, unmet })
                }
                false => ((2, 0, Reverse(0)), Miss::without_rules(cause)),
            })
        });
        let unsent = unsent.into_iter().map(|miss| {
            let is_rule = miss.cause.field.starts_with("spec.rules[");
            ((if is_rule { 1 } else { 2 }, 0, Reverse(0)), miss)
        });
        sent.chain(unsent).min_by_key(|(rank, _)| *rank).map(|(_, miss)| miss)
    }
}

impl Miss {
    pub(crate) fn without_rules(cause: Cause) -> Self {
        Self { cause, unmet: vec!["it has no rules, so it allows nothing".into()] }
    }
}

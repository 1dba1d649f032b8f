//! The edits that patches make, each counted and checked.

use std::collections::BTreeSet;

use mizzen_api::ObjectKey;
use mizzen_api::networking::envoy_filter::{ApplyTo, PatchOperation};
use mizzen_collections::Shared;
use mizzen_reflect::{Fault, Malformed, Message, Type, check, check_fields, merge, merge_packed};

use super::guards;
use super::patch::Patch;
use super::tally::{Effects, Finding};

/// The field in which most of Envoy's messages have their name.
pub(super) const NAME: u32 = 1;
/// Each costs a pass of all the patches.
const MOST_TRIED_ALONE: usize = 16;

/// One pass of the patches over one message.
#[derive(Default)]
pub(super) struct Run {
    pub effects: Effects,
    /// The objects whose edits are made even if they break a constraint. With no set, all of them.
    tolerated: Option<BTreeSet<ObjectKey>>,
    /// Those that have made such an edit.
    suspects: BTreeSet<ObjectKey>,
    /// About the patches that protect traffic and were left out, until [`Run::shuts`] is asked.
    losses: Vec<Finding>,
    /// What was kept out of lists, each with the item that it would have come before.
    left_out: Vec<(Message, Option<Message>)>,
}

/// Gives what `edit` makes of a message, with what it returns.
///
/// One patch may complete what another began, so each is first applied whatever it breaks. Only if
/// Envoy would reject the result is it done again without those that broke something, except in the
/// objects that mend all that they break.
pub(super) fn settle<T>(
    of: &Type,
    original: &Message,
    edit: impl Fn(&mut Run, &mut Message) -> Result<T, Malformed>,
) -> (Message, T, Effects) {
    let attempt = |tolerated| {
        let (mut run, mut edited) = (Run { tolerated, ..Run::default() }, original.clone());
        match edit(&mut run, &mut edited) {
            Ok(value) if run.suspects.is_empty() || check(of, &edited).is_ok() => {
                Ok((edited, value, run.effects))
            }
            _ => Err(run.suspects),
        }
    };
    let without_the_unmended = |mut suspects: BTreeSet<ObjectKey>| {
        let are_few = (2..=MOST_TRIED_ALONE).contains(&suspects.len());
        suspects.retain(|object| are_few && attempt(Some([object.clone()].into())).is_ok());
        attempt(Some(suspects))
    };
    let settled = attempt(None).or_else(without_the_unmended);
    let settled = settled.or_else(|_| attempt(Some(BTreeSet::new())));
    settled.expect("what passes its checks can be decoded")
}

impl Run {
    /// Whether an edit that breaks a constraint is left out.
    fn is_strict(&self, patch: &Patch) -> bool {
        self.tolerated.as_ref().is_some_and(|objects| !objects.contains(&patch.id.object))
    }

    fn leave_out(&mut self, patch: &Patch) {
        let message = "it protects traffic, so what it cannot be applied to takes none";
        let finding = || Finding::refusal(patch, String::new(), message.into());
        self.losses.extend(patch.protects.then(finding));
    }

    /// For when what was just edited is removed.
    pub(super) fn forget_losses(&mut self) {
        self.losses.clear();
    }

    /// Whether what was just edited is to take no traffic, for want of a patch that protects it.
    pub(super) fn shuts(&mut self, is_exposed: impl FnOnce() -> bool) -> bool {
        let shuts = !self.losses.is_empty() && is_exposed();
        self.losses.drain(..).filter(|_| shuts).for_each(|finding| self.effects.note(finding));
        shuts
    }

    pub(super) fn count(&mut self, patch: &Patch) {
        self.effects.count(&patch.id, 1);
    }

    /// Counts a match, and gives what is to be put there.
    pub(super) fn value(&mut self, patch: &Patch) -> Option<Message> {
        self.count(patch);
        if patch.is_flawed && self.is_strict(patch) {
            self.leave_out(patch);
            return patch.stand_in.clone();
        }
        self.suspects.extend(patch.is_flawed.then(|| patch.id.object.clone()));
        Some(patch.value.clone())
    }

    pub(super) fn merge(&mut self, patch: &Patch, target: &mut Message) {
        if patch.is_flawed {
            self.count(patch);
            return self.leave_out(patch);
        }
        let mut merged = target.clone();
        let merged = merge(patch.of_type(), &mut merged, &patch.value).map(|()| merged);
        self.commit(patch, ("", patch.of_type(), &patch.value), target, merged);
    }

    /// Gives `target` the message that the patch has in the field `number`.
    pub(super) fn replace_field(
        &mut self,
        patch: &Patch,
        target: &mut Message,
        number: u32,
    ) -> Result<(), Malformed> {
        let (mut source, mut replaced) = (Message::default(), target.clone());
        let value = patch.value.child(number)?;
        [&mut source, &mut replaced].into_iter().for_each(|it| it.set_child(number, &value));
        self.commit(patch, ("", patch.of_type(), &source), target, Ok(replaced));
        Ok(())
    }

    /// Merges what the `Any` in the field `number` holds, if both have one, and says whether that
    /// could be done. `path` leads from the patch's value to its `Any`.
    pub(super) fn merge_config(
        &mut self,
        patch: &Patch,
        (path, source): (&str, &Message),
        holder: &mut Message,
        number: u32,
    ) -> Result<bool, Malformed> {
        if !(holder.has(number) && source.has(number)) {
            self.count(patch);
            return Ok(true);
        }
        let (mut target, source) = (holder.child(number)?, source.child(number)?);
        let of = Type::find("google.protobuf.Any").ok_or(Malformed)?;
        let merged = merge_packed(&target, &source);
        let is_done = self.commit(patch, (path, of, &source), &mut target, merged);
        holder.set_child(number, &target);
        Ok(is_done)
    }

    fn commit(
        &mut self,
        patch: &Patch,
        (path, of, source): (&str, &Type, &Message),
        target: &mut Message,
        merged: Result<Message, Fault>,
    ) -> bool {
        self.count(patch);
        let judged = merged.and_then(|merged| {
            let flaw = check_fields(of, &merged, source).err();
            // The patch is not to blame for what was wrong before.
            match flaw.filter(|flaw| check_fields(of, target, source).err().as_ref() != Some(flaw))
            {
                Some(flaw) if self.is_strict(patch) => {
                    Err(Fault { message: format!("{}, once merged", flaw.message), ..flaw })
                }
                flaw => {
                    self.suspects.extend(flaw.map(|_| patch.id.object.clone()));
                    Ok(merged)
                }
            }
        });
        let refuse = |Fault { field, message }| {
            let message = format!("{message}; the patch is not applied there");
            self.effects.note(Finding::refusal(
                patch,
                format!(".patch.value{path}{field}"),
                message,
            ));
            self.leave_out(patch);
        };
        judged.map(|merged| *target = merged).map_err(refuse).is_ok()
    }

    /// Adds to a list, replaces in it or removes from it. With no `anchor`, the list's ends stand in
    /// for an item to insert beside.
    pub(super) fn edit_list(
        &mut self,
        patch: &Patch,
        list: &mut Vec<Message>,
        anchor: Option<impl Fn(&Message) -> bool>,
    ) {
        let first = anchor.as_ref().map(|is_anchor| list.iter().position(is_anchor));
        let place = match (patch.operation, first) {
            (PatchOperation::Add, _) | (PatchOperation::InsertAfter, None) => list.len(),
            (PatchOperation::InsertFirst, _) | (PatchOperation::InsertBefore, None) => 0,
            (PatchOperation::InsertBefore, Some(Some(place))) => place,
            (PatchOperation::InsertAfter, Some(Some(place))) => place + 1,
            (PatchOperation::InsertBefore | PatchOperation::InsertAfter, Some(None)) => {
                // A patch that is left out must not take along those that are placed beside it.
                let is_anchor = |item: &Message| anchor.as_ref().is_some_and(|is| is(item));
                let Some((_, next)) = self.left_out.iter().find(|(item, _)| is_anchor(item)) else {
                    return;
                };
                let place = list.iter().position(|item| Some(item) == next.as_ref());
                place.unwrap_or(if next.is_some() { 0 } else { list.len() })
            }
            (PatchOperation::Replace, Some(Some(place))) => {
                match self.value_for(patch, list.get(place)) {
                    // The last filter ends the chain, and Envoy would reject one without it.
                    Some(value) if guards::is_stand_in(&value) && place + 1 == list.len() => {
                        list.insert(place, value);
                    }
                    Some(value) => {
                        self.note_loss(patch, &std::mem::replace(&mut list[place], value))
                    }
                    None => {}
                }
                return;
            }
            (PatchOperation::Remove, Some(Some(_))) => {
                for item in list.extract_if(.., |it| anchor.as_ref().is_some_and(|is| is(it))) {
                    self.count(patch);
                    self.note_loss(patch, &item);
                }
                return;
            }
            _ => return,
        };
        if let Some(value) = self.value_for(patch, list.get(place)) {
            list.insert(place, value);
        }
    }

    /// The [`value`](Self::value) for the place in a list that `next` has now.
    fn value_for(&mut self, patch: &Patch, next: Option<&Message>) -> Option<Message> {
        if patch.is_flawed && self.is_strict(patch) {
            self.left_out.push((patch.value.clone(), next.cloned()));
        }
        self.value(patch)
    }

    fn note_loss(&mut self, patch: &Patch, filter: &Message) {
        if let Some(kind) = guards::within(filter) {
            let message =
                format!("it takes away a security filter ({kind}), and what that enforces");
            self.effects.note(Finding::warning(patch, ".match".into(), message));
        }
    }
}

/// Those of `patches` that apply to one thing.
pub(super) fn only(
    patches: &[Shared<Patch>],
    apply_to: ApplyTo,
) -> impl Iterator<Item = &Patch> + Clone {
    patches.iter().map(|patch| &**patch).filter(move |patch| patch.apply_to == apply_to)
}

/// Whether a match that may be empty admits a text.
pub(super) fn admits(wanted: &str, own: &str) -> bool {
    wanted.is_empty() || wanted == own
}

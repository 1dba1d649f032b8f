//! Merging one message into another, as Istio does.

use crate::message::{Value, map_entries, tuple};
use crate::{Fault, Form, Kind, Message, Type};

/// Lists are appended to, a map's entries are replaced and messages are merged in turn. A duration
/// is replaced whole. A scalar that the patch has at its default changes nothing, and that holds
/// within a wrapper such as `BoolValue` too.
pub fn merge(of: &Type, target: &mut Message, patch: &Message) -> Result<(), Fault> {
    for field in of.fields.iter().filter(|field| patch.has(field.number)) {
        let number = field.number;
        of.rivals(field).for_each(|rival| target.clear(rival.number));
        let both = || target.values(number).chain(patch.values(number));
        let values = match field.form() {
            Form::List => both().cloned().collect(),
            Form::Packed => vec![Value::Bytes(both().flat_map(Value::bytes).copied().collect())],
            Form::Map => map_entries([target.children(number)?, patch.children(number)?].concat()),
            _ if field.kind() == Kind::Message
                && field.of_type().well_known() != Some("Duration") =>
            {
                let mut inner = target.child(number)?;
                merge(field.of_type(), &mut inner, &patch.child(number)?)
                    .map_err(|fault| fault.under(format_args!(".{}", field.name)))?;
                vec![Value::from(&inner)]
            }
            _ => patch.values(number).cloned().collect(),
        };
        target.set(number, values);
    }
    Ok(())
}

/// The `Any` that holds what `patch` holds merged into what `target` holds.
pub fn merge_packed(target: &Message, patch: &Message) -> Result<Message, Fault> {
    let [own, wanted] = [target, patch].map(|any| any.text(1).rsplit('/').next().unwrap_or(""));
    let Some(of) = Type::find(own).filter(|_| own == wanted) else {
        return Err(Fault::new("", format!("a {wanted} cannot be merged into a {own}")));
    };
    let mut held = target.child(2)?;
    merge(of, &mut held, &patch.child(2)?)?;
    Ok(tuple([Value::from(&*format!("type.googleapis.com/{own}")), Value::from(&held)]))
}

//! The CustomResourceDefinitions of Istio's kinds, as YAML.

use crate::IstioKind;
use crate::schema::{Form, OPEN, Schema};

const HEADING: &str = "\
# Generated from crates/validate. To bring it up to date:
#   MIZZEN_REGENERATE=1 cargo test -p mizzen-validate chart
";

/// One document for each kind.
pub fn definitions() -> String {
    HEADING.to_owned() + &Vec::from_iter(IstioKind::ALL.iter().map(definition)).join("---\n")
}

fn definition(kind: &IstioKind) -> String {
    let IstioKind { name, group, plural, .. } = kind;
    let (singular, category) = (name.to_lowercase(), group.replace('.', "-"));
    let short_names = kind.short_names.join(", ");
    let mut text = format!(
        "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.{group}
  annotations: {{helm.sh/resource-policy: keep}}
spec:
  group: {group}
  scope: Namespaced
  names:
    kind: {name}
    plural: {plural}
    singular: {singular}
    shortNames: [{short_names}]
    categories: [istio-io, {category}]
  versions:
"
    );
    for (position, version) in kind.versions.iter().enumerate() {
        text += &format!("  - name: {version}\n    served: true\n    storage: {}\n", position == 0);
        text += "    subresources: {status: {}}\n";
        if !kind.columns.is_empty() {
            text += "    additionalPrinterColumns:\n";
        }
        for (title, path) in kind.columns {
            let form = if path.ends_with("Timestamp") { "date" } else { "string" };
            text += &format!("    - {{name: {title}, type: {form}, jsonPath: {path}}}\n");
        }
        if position == 0 {
            text += "    schema: &schema\n";
            write_fields(&mut text, 3, "openAPIV3Schema", &[("spec", kind.spec), ("status", OPEN)]);
        } else {
            text += "    schema: *schema\n";
        }
    }
    text
}

fn write_fields(text: &mut String, depth: usize, key: &str, fields: &[(&str, Schema)]) {
    let required = fields.iter().filter(|(_, schema)| schema.is_required);
    let required = Vec::from_iter(required.map(|(name, _)| *name)).join(", ");
    let mut keywords = vec!["type: object".to_owned()];
    keywords.extend((!required.is_empty()).then(|| format!("required: [{required}]")));
    keywords.push("properties:".into());
    write_block(text, depth, key, &keywords);
    for (name, schema) in fields {
        write_schema(text, depth + 2, name, schema);
    }
}

fn write_schema(text: &mut String, depth: usize, key: &str, schema: &Schema) {
    let (own_key, inner) = match schema.form {
        Form::Message(fields) => return write_fields(text, depth, key, fields),
        Form::List(item) | Form::KeyedList(_, item) => ("items", item),
        Form::Map(value) => ("additionalProperties", value),
        _ => {
            *text += &format!("{}{key}: {{{}}}\n", "  ".repeat(depth), keywords(schema).join(", "));
            return;
        }
    };
    write_block(text, depth, key, &keywords(schema));
    write_schema(text, depth + 1, own_key, inner);
}

fn write_block(text: &mut String, depth: usize, key: &str, keywords: &[String]) {
    let indent = "  ".repeat(depth);
    *text += &format!("{indent}{key}:\n");
    text.extend(keywords.iter().map(|keyword| format!("{indent}  {keyword}\n")));
}

fn keywords(schema: &Schema) -> Vec<String> {
    let (name, [least, most]) = match schema.form {
        Form::Bool => ("boolean", ["", ""]),
        Form::Integer | Form::Int32 => ("integer", ["minimum", "maximum"]),
        Form::Number => ("number", ["minimum", "maximum"]),
        Form::Text | Form::Choice(_) => ("string", ["minLength", "maxLength"]),
        Form::List(_) | Form::KeyedList(..) => ("array", ["minItems", "maxItems"]),
        Form::Map(_) | Form::Message(_) | Form::Open => {
            ("object", ["minProperties", "maxProperties"])
        }
    };
    let mut keywords = vec![format!("type: {name}")];
    match schema.form {
        Form::Int32 => keywords.push("format: int32".into()),
        Form::Choice(names) => keywords.push(format!("enum: [{}]", names.join(", "))),
        Form::KeyedList(key, _) => keywords.extend([
            "x-kubernetes-list-type: map".into(),
            format!("x-kubernetes-list-map-keys: [{key}]"),
        ]),
        Form::Open => keywords.push("x-kubernetes-preserve-unknown-fields: true".into()),
        _ => {}
    }
    keywords.extend(schema.least.map(|bound| format!("{least}: {bound}")));
    keywords.extend(schema.most.map(|bound| format!("{most}: {bound}")));
    keywords.extend(schema.is_nullable.then(|| "nullable: true".into()));
    keywords
}

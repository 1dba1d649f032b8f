//! Whether a text has the outline of an expression in CEL: operands and operators take turns, and
//! strings and brackets close. That lets a few malformed expressions pass, and every sound one.

const OPERATORS: [&str; 17] =
    ["||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "?", ":", ",", "."];

pub fn is_well_formed(text: &str) -> bool {
    scan(text).is_some()
}

fn scan(mut rest: &str) -> Option<()> {
    let mut closers = Vec::new();
    // A bracket may also close right after it opens, or after a comma.
    let (mut has_operand, mut may_close) = (false, false);
    loop {
        rest = rest.trim_start();
        if let Some(comment) = rest.strip_prefix("//") {
            rest = comment.split_once('\n').map_or("", |(_, after)| after);
            continue;
        }
        let Some(first) = rest.chars().next() else {
            return (has_operand && closers.is_empty()).then_some(());
        };
        let after = &rest[first.len_utf8()..];
        let operator = OPERATORS.iter().find_map(|operator| rest.strip_prefix(operator));
        (rest, has_operand) = match (first, operator) {
            ('(' | '[' | '{', _) => {
                closers.push([')', ']', '}']["([{".find(first)?]);
                (after, false)
            }
            (')' | ']' | '}', _) if may_close && closers.pop() == Some(first) => (after, true),
            (',', _) if closers.is_empty() => return None,
            (',', _) if may_close => (after, false),
            (_, Some(after)) if has_operand => (after, false),
            _ if has_operand => {
                (rest.strip_prefix("in").filter(|after| !after.starts_with(is_in_word))?, false)
            }
            ('!' | '-' | '.', _) => (after, false),
            _ => (pass_operand(rest)?, true),
        };
        may_close = has_operand || "([{,".contains(first);
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// What follows the name, number or string that `text` starts with.
fn pass_operand(text: &str) -> Option<&str> {
    let (word, rest) = text.split_at(text.find(|own| !is_in_word(own)).unwrap_or(text.len()));
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let Some(quote) = quotes.into_iter().find(|quote| rest.starts_with(quote)) else {
        return (!word.is_empty()).then_some(rest);
    };
    let is_raw = word.contains(['r', 'R']);
    let mut inside = rest[quote.len()..].chars();
    while !inside.as_str().starts_with(quote) {
        if inside.next()? == '\\' && !is_raw {
            inside.next()?;
        }
    }
    inside.as_str().strip_prefix(quote)
}

#[cfg(test)]
mod tests {
    use super::is_well_formed;

    #[test]
    fn sound_expressions_pass_and_common_slips_do_not() {
        for text in [
            "true",
            "!has(response.code) || response.code >= 500 // or none",
            "request.headers['x-a'] in ['\\'', r'\\', \"\"\"\"\"\",] ? -1.5e-3 : .5",
            "{'a': f()}.exists(k, k.startsWith(b\"a\"))",
        ] {
            assert!(is_well_formed(text), "{text}");
        }
        for text in ["", "a = 1", "a and b", "a >", "(a", "a)", "[a)", "'a", "a, b", "a & b", "é"]
        {
            assert!(!is_well_formed(text), "{text}");
        }
    }
}

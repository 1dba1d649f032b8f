//! Reads RE2's tokens, refuses those that RE2 lacks, and writes the rest so that `regex-syntax` takes
//! them to mean the same. Brackets, ranges and Unicode's names are left for that parser to judge.

type Outcome<T> = Result<T, &'static str>;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// Any other name of this length is a script's code, which RE2 does not know.
const SCRIPTS_OF_FOUR_LETTERS: [&str; 9] =
    ["Ahom", "Cham", "Kawi", "Lisu", "Miao", "Modi", "Newa", "Thai", "Toto"];

struct Reader<'a> {
    rest: &'a str,
    written: String,
}

pub(super) fn respell(pattern: &str) -> Outcome<String> {
    let mut reader = Reader { rest: pattern, written: String::new() };
    while !reader.rest.is_empty() {
        if let Some(operator) = repetition(reader.rest) {
            reader.written.push_str(operator);
            reader.rest = &reader.rest[operator.len()..];
            reader.skip("?");
            if repetition(reader.rest).is_some() {
                return Err("a repetition is repeated");
            }
        } else {
            reader.token()?;
        }
    }
    Ok(reader.written)
}

/// The operator that `text` starts with. A brace that starts no count is an ordinary character.
fn repetition(text: &str) -> Option<&str> {
    if text.starts_with(['*', '+', '?']) {
        return Some(&text[..1]);
    }
    let inside = text.strip_prefix('{')?;
    let (counts, rest) =
        inside.split_at(inside.find(|own: char| !own.is_ascii_digit() && own != ',')?);
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    let is_number = |digits: &str| {
        digits.len() < 10 && digits.parse::<u32>().is_ok_and(|number| number.to_string() == digits)
    };
    let is_count =
        rest.starts_with('}') && is_number(least) && (most.is_empty() || is_number(most));
    is_count.then(|| &text[..counts.len() + 2])
}

impl<'a> Reader<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Outcome<char> {
        let next = self.rest.chars().next().ok_or("it ends too soon")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// What comes before `end`, which is passed too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    fn write_literal(&mut self, code: u32) {
        // RE2 takes surrogates, which no `char` can hold.
        let code = char::from_u32(code).map_or(0xD7FF, u32::from);
        self.written.push_str(&format!(r"\x{{{code:x}}}"));
    }

    fn token(&mut self) -> Outcome<()> {
        if self.skip(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|character| self.write_literal(character.into()));
        } else if [r"\A", r"\z", r"\b", r"\B"].iter().any(|assertion| self.skip(assertion)) {
            self.written.push('^');
        } else if self.skip(r"\C") {
            self.written.push_str("[[:ascii:]]");
        } else if self.skip("(?") {
            self.group()?;
        } else if self.skip("[") {
            self.class()?;
        } else if self.rest.starts_with(['(', ')', '|', '^', '$', '.']) {
            let operator = self.next()?;
            self.written.push(operator);
        } else if !self.named_class()? {
            let code = self.literal()?;
            self.write_literal(code);
        }
        Ok(())
    }

    /// Reads on after `(?`.
    fn group(&mut self) -> Outcome<()> {
        if ["=", "!", "<=", "<!"].iter().any(|sign| self.rest.starts_with(sign)) {
            return Err("it looks ahead or behind");
        }
        if self.skip("P<") || self.skip("<") {
            let is_word = |character: char| character.is_alphanumeric() || character == '_';
            let name = self.until(">").filter(|name| !name.is_empty() && name.chars().all(is_word));
            self.written.push('(');
            return name.map(drop).ok_or("a group has a bad name");
        }
        let (flags, rest) =
            self.rest.split_at(self.rest.find([':', ')']).ok_or("a group is not closed")?);
        let (set, cleared) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || [set, cleared].concat().contains(|flag| !"imsU".contains(flag)) {
            return Err("a group has flags other than i, m, s and U");
        }
        // Only letter case bears on the size of the program.
        let case = match (set.contains('i'), cleared.contains('i')) {
            (_, true) => "(?-i",
            (true, false) => "(?i",
            (false, false) => "(?m",
        };
        self.written.extend([case, &rest[..1]]);
        self.rest = &rest[1..];
        Ok(())
    }

    /// Reads on after `[`.
    fn class(&mut self) -> Outcome<()> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.written.push_str(opening);
        // A bracket in the first place is an ordinary character.
        loop {
            if !self.posix_class()? && !self.named_class()? {
                let first = self.literal()?;
                self.write_literal(first);
                if !self.rest.starts_with("-]") && self.skip("-") {
                    let last = self.literal()?;
                    self.written.push('-');
                    self.write_literal(last);
                }
            }
            if self.skip("]") {
                self.written.push(']');
                return Ok(());
            }
        }
    }

    fn posix_class(&mut self) -> Outcome<bool> {
        let Some((name, rest)) =
            self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"))
        else {
            return Ok(false);
        };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err("it names an unknown class of characters");
        }
        self.written.extend(["[:", name, ":]"]);
        self.rest = rest;
        Ok(true)
    }

    /// Reads `\d`, `\pL` or their like, if that comes next.
    fn named_class(&mut self) -> Outcome<bool> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
            return Ok(false);
        };
        let ascii = match letter.to_ascii_lowercase() {
            'd' => Some("[:digit:]"),
            's' => Some("[:space:]"),
            'w' => Some("[:word:]"),
            'p' => None,
            _ => return Ok(false),
        };
        self.rest = &self.rest[2..];
        let (class, is_inverted) = match ascii {
            Some(class) => (class.into(), false),
            None => self.unicode_class()?,
        };
        let opening = if letter.is_ascii_uppercase() == is_inverted { "[" } else { "[^" };
        self.written.extend([opening, &class, "]"]);
        Ok(true)
    }

    /// Reads on after `\p`. RE2 has short names for categories, long ones for scripts, and no others.
    fn unicode_class(&mut self) -> Outcome<(String, bool)> {
        let written = match self.skip("{") {
            true => self.until("}").ok_or("a class is not closed")?.to_owned(),
            false => self.next()?.to_string(),
        };
        let name = written.strip_prefix('^').unwrap_or(&written);
        let is_capitalized = name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_')
            && !name[1..].starts_with(|second: char| second.is_ascii_uppercase());
        let property = match name.len() {
            _ if !is_capitalized || name == "Cn" => None,
            // Surrogates are no characters, so the parser has no table for them.
            _ if name == "Cs" => return Ok((r"\x{d7ff}".into(), name != written)),
            _ if name == "Any" => Some(""),
            1 | 2 if name != "Yi" => Some("gc="),
            4 if !SCRIPTS_OF_FOUR_LETTERS.contains(&name) => None,
            _ => Some("sc="),
        };
        let property = property.ok_or("it names an unknown class of characters")?;
        Ok((format!(r"\p{{{property}{name}}}"), name != written))
    }

    /// Reads one character, escaped or not.
    fn literal(&mut self) -> Outcome<u32> {
        const UNKNOWN: &str = "it has an unknown escape";
        if !self.skip("\\") {
            return self.next().map(u32::from);
        }
        let octal =
            self.rest.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        // One digit other than zero would refer back to a group.
        let (digits, radix) = if octal > 1 || self.rest.starts_with('0') {
            (self.take(octal), 8)
        } else if self.skip("x{") {
            (self.until("}"), 16)
        } else if self.skip("x") {
            (self.take(2), 16)
        } else {
            let escaped = self.next()?;
            let control = "abtnvfr".find(escaped).filter(|_| escaped != 'b');
            let is_sign = escaped.is_ascii() && !escaped.is_ascii_alphanumeric();
            let code = control.map(|position| 7 + position as u32);
            return code.or(is_sign.then_some(escaped.into())).ok_or(UNKNOWN);
        };
        let digits = digits.filter(|digits| !digits.starts_with('+'));
        let code = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
        code.filter(|code| *code <= char::MAX.into()).ok_or(UNKNOWN)
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }
}

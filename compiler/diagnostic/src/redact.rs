//! Keeping secrets out of what is shown and recorded.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::Diagnostic;

const STARS: &[u8] = b"***";
/// Shorter pieces of a secret, such as a `}` on a line of its own, give nothing away and occur everywhere.
const SHORTEST_PIECE: usize = 4;
/// Fewer letters and digits than this occur in an address by chance.
const SHORTEST_DISGUISED: usize = 8;
/// How often a text may have been URL-encoded. An address that is a parameter of another is encoded twice.
const URL_ENCODINGS: u32 = 2;

/// A set of secrets, each in the forms in which a message, a report or a tool's output could show it.
#[derive(Clone, Default)]
pub struct Redactor {
    /// No piece spans lines, so that output can be redacted line by line.
    pieces: Vec<Vec<u8>>,
    /// Finds all pieces in one pass. It is built on first use, and again after an addition.
    searcher: OnceLock<AhoCorasick>,
}

impl Redactor {
    /// Adds a secret as it is, line by line, as JSON, Go and Rust quote it, and in Base64. Each of these is also found
    /// where it is URL-encoded.
    pub fn add(&mut self, secret: &str) {
        let trimmed = secret.trim();
        if trimmed.is_empty() {
            return;
        }
        for line in trimmed.lines().map(str::trim) {
            if line.len() >= SHORTEST_PIECE || line == trimmed {
                self.pieces.push(line.into());
            }
        }
        let json = json_escaped(trimmed);
        let of_go = json
            .replace('<', r"\u003c")
            .replace('>', r"\u003e")
            .replace('&', r"\u0026");
        // A JSON document that is a text of another is escaped twice.
        let mut escaped = vec![json_escaped(&json), json_escaped(&of_go), json, of_go];
        escaped.retain(|form| form != trimmed);
        self.pieces
            .extend(escaped.into_iter().map(String::into_bytes));
        self.pieces.push(trimmed.escape_debug().to_string().into());
        if trimmed.len() >= SHORTEST_PIECE {
            self.pieces.push(BASE64_STANDARD.encode(secret).into());
            self.pieces.push(BASE64_STANDARD.encode(trimmed).into());
        }
        if trimmed.len() >= SHORTEST_DISGUISED {
            self.pieces.extend(within_base64(trimmed.as_bytes()));
        }
        self.searcher.take();
    }

    /// Adds each text and number below `value`, but for those so short that they would match too much else.
    pub fn add_leaves(&mut self, value: &Value) {
        let text = match value {
            Value::Object(entries) => {
                for item in entries.values() {
                    self.add_leaves(item);
                }
                return;
            }
            Value::Array(items) => {
                for item in items {
                    self.add_leaves(item);
                }
                return;
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Bool(_) | Value::Null => return,
        };
        if text.len() >= SHORTEST_PIECE {
            self.add(&text);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Returns how far a secret can reach across a cut in a stream, if each of its bytes is escaped.
    pub fn reach(&self) -> usize {
        self.searcher().max_pattern_len() * 3_usize.pow(URL_ENCODINGS)
    }

    /// Returns `text` with stars in the place of each secret.
    pub fn text(&self, text: &str) -> String {
        self.part(text.as_bytes(), 0..text.len())
    }

    /// Returns the `shown` part of `bytes` with stars for each secret, also for one that lies only partly in it.
    pub fn part(&self, bytes: &[u8], shown: Range<usize>) -> String {
        // Secrets may overlap, so all of them are marked before any is replaced.
        let mut covered = vec![false; bytes.len()];
        for found in self.searcher().find_overlapping_iter(bytes) {
            covered[found.range()].fill(true);
        }
        for place in self.encoded_in(bytes) {
            covered[place].fill(true);
        }
        let mut redacted = Vec::with_capacity(shown.len());
        for at in shown.clone() {
            if !covered[at] {
                redacted.push(bytes[at]);
            } else if at == shown.start || !covered[at - 1] {
                redacted.extend(STARS);
            }
        }
        String::from_utf8_lossy(&redacted).into_owned()
    }

    /// Returns an address with stars in the place of each secret, also of one in [disguise](Self::disguises_in).
    pub fn address(&self, address: &str) -> String {
        let mut all = self.clone();
        for disguise in self.disguises_in(address) {
            all.add(disguise);
        }
        all.text(address)
    }

    /// Returns the parts of an address that spell a secret in another case, or with other punctuation or escapes, as a
    /// template's filters leave it.
    pub fn disguises_in<'a>(&self, address: &'a str) -> Vec<&'a str> {
        let (letters, places) = letters_of(address.as_bytes());
        let mut found = Vec::new();
        for piece in &self.pieces {
            let (wanted, _) = letters_of(piece);
            if wanted.len() < SHORTEST_DISGUISED {
                continue;
            }
            for (at, _) in letters.match_indices(&wanted) {
                let part = &address[places[at]..=places[at + wanted.len() - 1]];
                let is_plain = |plain: &Vec<u8>| {
                    let plain = String::from_utf8_lossy(plain);
                    plain.contains(part) && address.contains(&*plain)
                };
                if !self.pieces.iter().any(is_plain) {
                    found.push(part);
                }
            }
        }
        found
    }

    /// Returns `problem` without any secret in its message, notes or excerpts.
    pub fn diagnostic(&self, mut problem: Diagnostic) -> Diagnostic {
        problem.edit_text(|text| *text = self.text(text));
        problem
    }

    /// Returns whether a value would give a secret away if it were recorded.
    pub fn finds(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_in(text),
            Value::Number(number) => self.is_in(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.finds(item)),
            Value::Object(map) => map
                .iter()
                .any(|(key, item)| self.is_in(key) || self.finds(item)),
            Value::Null | Value::Bool(_) => false,
        }
    }

    /// Returns whether `text` holds a secret. A very short secret counts only as the whole text.
    pub fn is_in(&self, text: &str) -> bool {
        self.matches(text).next().is_some()
    }

    /// Returns where `text` holds a secret, by the rule of [`Self::is_in`].
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        self.matches(text).collect()
    }

    fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let found = self.searcher().find_overlapping_iter(text);
        let places = found.map(|piece| piece.range());
        let plain =
            places.filter(|place| place.len() >= SHORTEST_PIECE || place.len() == text.len());
        plain.chain(self.encoded_in(text.as_bytes()))
    }

    /// Returns where `bytes` hold a secret that is URL-encoded. Encoders disagree on which characters need an escape, so
    /// the text is decoded rather than the secret encoded.
    fn encoded_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        if self.is_empty() || memchr::memchr2(b'%', b'+', bytes).is_none() {
            return places;
        }
        for plus in [b'+', b' '] {
            let mut decoded = UrlDecoded::of(bytes);
            for _ in 0..URL_ENCODINGS {
                decoded = decoded.once_more(plus);
                for found in self.searcher().find_overlapping_iter(&decoded.bytes) {
                    let place = decoded.starts[found.start()]..decoded.starts[found.end()];
                    let is_plain = bytes[place.clone()] == decoded.bytes[found.range()];
                    if found.len() >= SHORTEST_PIECE && !is_plain {
                        places.push(place);
                    }
                }
            }
        }
        places
    }

    fn searcher(&self) -> &AhoCorasick {
        self.searcher.get_or_init(|| {
            AhoCorasick::new(&self.pieces).expect("secrets are far smaller than its limit of 2 GiB")
        })
    }
}

/// A text without its URL escapes, which knows where each of its bytes was written.
struct UrlDecoded {
    bytes: Vec<u8>,
    /// Where each byte starts in the original, and then the original's end.
    starts: Vec<usize>,
}

impl UrlDecoded {
    fn of(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.into(),
            starts: Vec::from_iter(0..=bytes.len()),
        }
    }

    /// Undoes one encoding, in which `+` stands for `plus`.
    fn once_more(&self, plus: u8) -> Self {
        let mut bytes = Vec::with_capacity(self.bytes.len());
        let mut starts = Vec::with_capacity(self.starts.len());
        let mut at = 0;
        while let Some(&written) = self.bytes.get(at) {
            let (byte, length) = match escaped_byte(&self.bytes[at..]) {
                Some(byte) => (byte, 3),
                None if written == b'+' => (plus, 1),
                None => (written, 1),
            };
            bytes.push(byte);
            starts.push(self.starts[at]);
            at += length;
        }
        starts.push(self.starts[at]);
        Self { bytes, starts }
    }
}

/// Returns the byte that a `%` escape at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *text else {
        return None;
    };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? * 16 + digit(low)?).ok()
}

/// Returns the characters that a secret alone decides in the Base64 of a longer text, such as `user:password`, for each
/// of the three places in a group of bytes where it can start.
fn within_base64(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut pieces = Vec::new();
    for before in 0..3_usize {
        let shifted = [&[0; 2][..before], secret].concat();
        let decided = (before * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            pieces.push(alphabet.encode(&shifted)[decided.clone()].into());
        }
    }
    pieces.dedup();
    pieces
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Returns the ASCII letters and digits of a text in lower case, but for those of its `%` escapes, and where each is.
fn letters_of(text: &[u8]) -> (String, Vec<usize>) {
    let is_escape = |at: usize| escaped_byte(&text[at..]).is_some();
    let is_letter = |&at: &usize| {
        text[at].is_ascii_alphanumeric() && !(at.saturating_sub(2)..at).any(is_escape)
    };
    let places = Vec::from_iter((0..text.len()).filter(is_letter));
    let letters = places
        .iter()
        .map(|&at| char::from(text[at].to_ascii_lowercase()));
    (letters.collect(), places)
}

/// Returns `text` without the user and password of any URL in it.
pub fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let host_end = part
            .find(|c: char| c == '/' || c.is_whitespace())
            .unwrap_or(part.len());
        clean += "://";
        clean += &part[part[..host_end].rfind('@').map_or(0, |at| at + 1)..];
    }
    clean
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_form_that_a_message_could_give_it() {
        let mut redactor = Redactor::default();
        assert_eq!(redactor.text("nothing yet"), "nothing yet");
        redactor.add_leaves(&json!({"a": ["pa\"ss\tword"], "pin": 123456, "short": "on"}));
        let shown = redactor.text("pa\"ss\tword pa\\\"ss\\tword cGEic3MJd29yZA== 123456 on");
        assert_eq!(shown, "*** *** *** *** on");
        redactor.add("a<b>&\"c");
        let shown =
            redactor.text(r#"a\u003cb\u003e\u0026\"c a\\u003cb\\u003e\\u0026\\\"c a<b>&\\\"c"#);
        assert_eq!(shown, "*** *** ***");
    }

    #[test]
    fn a_secret_is_hidden_whichever_characters_a_url_encoder_escapes() {
        let secret = "p@ss wörd/+%41!";
        let mut redactor = Redactor::default();
        redactor.add(secret);
        let every_byte = String::from_iter(secret.bytes().map(|byte| format!("%{byte:02x}")));
        for written in [
            "p%40ss+w%C3%B6rd%2F%2B%2541%21",
            "p%40ss%20w%C3%B6rd%2F%2B%2541!",
            "p@ss%20w%c3%b6rd/+%2541!",
            "p%2540ss%2Bw%25C3%25B6rd%252F%252B%252541%2521",
            &every_byte,
        ] {
            let text = format!("5% of db://ü+x:{written}@host/%2");
            assert_eq!(redactor.text(&text), text.replace(written, "***"));
            assert_eq!(&text[redactor.places_in(&text)[0].clone()], written);
            assert!(written.len() <= redactor.reach());
        }
        assert!(!redactor.is_in("p%40ss+w%C3%B6rd"));
    }

    #[test]
    fn a_secret_is_hidden_anywhere_in_a_longer_text_in_base64() {
        let mut redactor = Redactor::default();
        redactor.add("hunter?>~two");
        for before in ["", "a", "a:", "me:"] {
            for after in ["", "\n", "\r\n", "@host"] {
                for alphabet in [BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD] {
                    let written = alphabet.encode(format!("{before}hunter?>~two{after}"));
                    let hidden = written.len() + 3 - redactor.text(&written).len();
                    assert!(hidden >= 15, "{written}");
                }
            }
        }
    }

    #[test]
    fn an_address_hides_a_secret_that_filters_have_changed() {
        let mut redactor = Redactor::default();
        redactor.add("Ab+cD/eF9gh==");
        for (written, shown) in [
            ("Ab+cD/eF9gh==", "***"),
            ("Ab%2BcD%2FeF9gh%3D%3D", "***"),
            ("ab+cd/ef9gh==", "***=="),
            ("Ab-cD_eF9gh", "***"),
            ("QWIrY0QvZUY5Z2g9PQ", "***"),
            ("Ab+cD", "Ab+cD"),
        ] {
            let address = format!("https://ü.test/a?sig={written}&b=1");
            assert_eq!(redactor.address(&address), address.replace(written, shown));
        }
        assert!(
            redactor
                .disguises_in("https://a.test/Ab+cD/eF9gh==")
                .is_empty()
        );
    }

    #[test]
    fn a_very_short_secret_is_found_only_as_a_whole_value() {
        let mut redactor = Redactor::default();
        redactor.add("ab");
        assert!(redactor.finds(&json!({"key": "ab"})));
        assert!(!redactor.finds(&json!({"key": "about"})));
    }
}

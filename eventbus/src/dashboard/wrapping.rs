//! Where stored text may break across lines. To a browser, a long ID is one word, which it either
//! lets overflow or breaks at any letter.

use maud::{Markup, html};

/// A table has room for a word of this many characters in each column.
const LONGEST_WORD: usize = 20;

/// The parts of a name or of JSON. One ends after punctuation, or before a capital as in `camelCase`.
pub(super) fn parts(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut pairs = word.chars().zip(word.char_indices().skip(1));
        let end = pairs.find(|&(last, (_, next))| {
            "._-:/,@".contains(last) || last.is_lowercase() && next.is_uppercase()
        });
        let part;
        (part, word) = word.split_at(end.map_or(word.len(), |(_, (at, _))| at));
        Some(part).filter(|part| !part.is_empty())
    })
}

/// A long word may break between its parts, and inside one only if that is too long itself.
/// The marks add no character, so copied text stays the same.
pub(super) fn wrapped(text: &str) -> Markup {
    let is_short = |word: &str| word.trim_end().chars().count() <= LONGEST_WORD;
    html! {
        @for word in text.split_inclusive(' ') {
            @if is_short(word) { (word) } @else {
                @for part in parts(word) {
                    @if is_short(part) { (part) } @else { span.long { (part) } }
                    wbr;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_comes_apart_at_punctuation_and_capitals() {
        let parts = Vec::from_iter(super::parts("mail.sendÜberAll_v1."));
        assert_eq!(parts, ["mail.", "send", "Über", "All_", "v1."]);
    }
}

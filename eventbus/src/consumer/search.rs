//! Looking for text that an operator has copied from a page.

/// Longer text is cut to this. Both databases limit the size of a pattern.
const MOST_CHARACTERS: usize = 500;

/// Pieces that must come in this order, in any letter case. A space fits any white space.
#[derive(Clone, Debug)]
pub(crate) struct TextSearch(Vec<String>);

impl TextSearch {
    /// `#` and `…` stand for what a page has left out.
    pub fn new(text: &str) -> Self {
        let text: String = text.trim().chars().take(MOST_CHARACTERS).collect();
        Self(text.split(['#', '…']).filter(|it| !it.is_empty()).map(folded).collect())
    }

    pub fn is_in(&self, text: &str) -> bool {
        let text = folded(text);
        self.0.iter().try_fold(&*text, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    }

    /// For a database, whose own idea of letter case depends on its locale. `one_of` spells a choice
    /// of characters, and `anything` goes around the pieces.
    #[cfg_attr(not(sql), expect(dead_code))]
    pub fn pattern(&self, anything: &str, one_of: fn(&[char]) -> String) -> String {
        let spell = |character: char| match (character, single(character.to_uppercase())) {
            (' ', _) => one_of(&[' ', '\t', '\r', '\n']),
            ('\0', _) => one_of(&['\u{FFFD}']),
            (_, Some(upper)) if upper != character => one_of(&[character, upper]),
            _ => one_of(&[character]),
        };
        let pieces =
            self.0.iter().map(|piece| piece.chars().map(spell).collect::<String>() + anything);
        anything.to_owned() + &pieces.collect::<String>()
    }
}

fn single(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    characters.next().filter(|_| characters.len() == 0)
}

fn folded(text: &str) -> String {
    let fold = |it: char| {
        if it.is_ascii_whitespace() { ' ' } else { single(it.to_lowercase()).unwrap_or(it) }
    };
    text.chars().map(fold).collect()
}

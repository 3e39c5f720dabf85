//! What is left of an error's text once the particulars of one event are taken out.

const LONGEST: usize = 200;

/// A number after one of these says what went wrong, not to whom.
const BEFORE_A_CODE: [&str; 6] = ["code", "errno", "error", "http", "sqlstate", "status"];

/// The first line of `error`, with `#` for each ID, number, time and e-mail address.
pub(crate) fn cause_of(error: &str) -> String {
    let in_word = |character: char| character.is_alphanumeric() || matches!(character, '-' | '_');
    let line = error.trim_start().lines().next().unwrap_or_default();
    let line = without_addresses(line);
    let (mut cause, mut previous) = (String::new(), "");
    for piece in line.split_inclusive(|character| !in_word(character)) {
        let word = piece.trim_end_matches(|character| !in_word(character));
        cause += if is_particular(word, previous) { "#" } else { word };
        cause += &piece[word.len()..];
        if !word.is_empty() {
            previous = word;
        }
    }
    cause.trim_end().chars().take(LONGEST).collect()
}

fn without_addresses(line: &str) -> String {
    let in_address = |it: char| it.is_alphanumeric() || "@.+-_%".contains(it);
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(|it| !in_address(it) || it == '.');
        match word.split_once('@') {
            Some((user, host)) if !user.is_empty() && host.contains('.') => {
                format!("#{}", &piece[word.len()..])
            }
            _ => piece.to_owned(),
        }
    };
    line.split_inclusive(|it| !in_address(it)).map(mask).collect()
}

fn is_particular(word: &str, previous: &str) -> bool {
    let is_term = word.len() <= 3 && word.starts_with(char::is_alphabetic);
    let is_code =
        word.len() <= 5 && BEFORE_A_CODE.iter().any(|it| it.eq_ignore_ascii_case(previous));
    word.contains(|character: char| character.is_ascii_digit()) && !is_term && !is_code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_numbers_go_while_codes_and_terms_stay() {
        for (error, cause) in [
            ("order 17 has no address", "order # has no address"),
            ("no user 019b5a3c-abcd-7def-8abc-0123456789ab.", "no user #."),
            ("card_9f8a7 timed out after 1.5s\n  at line 3", "# timed out after #.#"),
            (
                "HTTP status server error (503 Unavailable)",
                "HTTP status server error (503 Unavailable)",
            ),
            (
                "S3 refused `order.paid.v1`: expected u64",
                "S3 refused `order.paid.v1`: expected u64",
            ),
            ("\nзаказ 42 не найден", "заказ # не найден"),
            ("<ann.lee+shop@example.org> and bo@b.de. Ask @ops", "<#> and #. Ask @ops"),
            ("", ""),
        ] {
            assert_eq!(cause_of(error), cause);
        }
    }

    #[test]
    fn a_cause_is_short_enough_for_an_index() {
        assert_eq!(cause_of(&"🦀".repeat(5000)), "🦀".repeat(LONGEST));
    }
}

//! Splits names into their words.

/// The words of a name, in lower case: `require`, `jwt` and `auth` for `requireJWTAuth` or `require-jwt_auth`.
pub(crate) fn words_of(name: &str) -> Vec<String> {
    let letters: Vec<_> = name.chars().collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let follows_lower_case = at > 0 && letters[at - 1].is_lowercase();
        let starts_word = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if !letter.is_alphanumeric() || letter.is_uppercase() && (follows_lower_case || starts_word) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|letter| letter.is_alphanumeric()));
    }
    spaced.split_whitespace().map(String::from).collect()
}

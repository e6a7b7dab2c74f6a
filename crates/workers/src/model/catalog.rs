//! What is known about hosted models: their prices, limits and retirement dates. `cargo xtask prices` writes the table.

use std::sync::LazyLock;

use regex::Regex;

use super::Price;

const TABLE: &str = include_str!("models.txt");

/// One row of the table.
#[derive(Debug, Clone, Copy)]
pub struct Listing {
    name: &'static str,
    pub(super) price: Price,
    /// The most tokens in a prompt.
    pub(super) window: Option<usize>,
    pub(super) longest_reply: Option<u32>,
    /// Whether OpenAI serves the model only through its Responses API.
    pub(super) needs_responses_api: bool,
    pub(super) has_tools: bool,
    /// The day on which the provider stops serving the model, if it has announced one.
    pub retires: Option<&'static str>,
}

impl Listing {
    /// Finds a model by its provider's name for it, or by a gateway's, such as `anthropic/claude-opus-5.5`. A dated
    /// version that is not listed counts as the model itself.
    pub fn of(model: &str) -> Option<Self> {
        static ALL: LazyLock<Vec<Listing>> = LazyLock::new(|| TABLE.lines().filter_map(Listing::parse).collect());
        static DATE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[-@]20\d\d-?\d\d-?\d\d$").expect("a valid pattern"));
        let plain = |name: &str| name.to_lowercase().replace('.', "-");
        let name = plain(model.rsplit('/').next()?);
        let find = |name: &str| ALL.iter().find(|listing| plain(listing.name) == name).copied();
        find(&name).or_else(|| find(&DATE.replace(&name, "")))
    }

    fn parse(line: &'static str) -> Option<Self> {
        let columns: Vec<_> = line.split(' ').collect();
        let [name, input, output, cache_read, cache_write, window, longest_reply, api, tools, retires] = columns[..]
        else {
            return None;
        };
        let price = Price {
            input: input.parse().ok()?,
            output: output.parse().ok()?,
            cache_read: cache_read.parse().ok()?,
            cache_write: cache_write.parse().ok()?,
        };
        Some(Self {
            name,
            price,
            window: window.parse().ok(),
            longest_reply: longest_reply.parse().ok(),
            needs_responses_api: api == "responses",
            has_tools: tools == "yes",
            retires: Some(retires).filter(|day| *day != "-"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_by_its_own_name_a_gateways_and_a_dated_one() {
        let rows: Vec<_> = TABLE.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(rows.len() > 50);
        for row in rows {
            let name = Listing::parse(row).expect(row).name;
            for spelling in [name.to_owned(), format!("vendor/{}", name.to_uppercase()), format!("{name}-2099-01-31")] {
                assert_eq!(Listing::of(&spelling).map(|listing| listing.name), Some(name), "{spelling}");
            }
        }
        assert!(Listing::of("local").is_none());
    }
}

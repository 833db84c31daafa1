//! `--method` and `--path` on a host rule.

use super::glob::{Glob, NameGlobs};
use super::{Fault, check_list, each, split_exceptions};
use crate::validate::Invalid;
use toolgate_api::HostConditions;
use toolgate_spelling::{normal_path, with_segments};

const METHOD_EXAMPLE: &str = "Give each method by itself, like DELETE";
const PATH_EXAMPLE: &str = "Write it like '/repos/**' or '!/repos/*/*/issues/**'";

/// What host rules see of a request.
#[derive(Clone, Copy, Debug)]
pub struct RequestLine<'a> {
    pub method: &'a str,
    /// As it was sent, without its query.
    pub path: &'a str,
}

pub struct RequestCondition {
    methods: Vec<String>,
    covered: Vec<UrlGlob>,
    excepted: Vec<UrlGlob>,
}

struct UrlGlob {
    as_sent: NameGlobs,
    normal: NameGlobs,
}

impl RequestCondition {
    pub fn new(HostConditions { method, path, .. }: &HostConditions) -> Result<Self, Invalid> {
        check_list("method", method)?;
        check_list("path", path)?;
        let (covered, excepted) = split_exceptions(path, PATH_EXAMPLE, UrlGlob::new)?;
        Ok(Self { methods: each("method", method, METHOD_EXAMPLE, read_method)?, covered, excepted })
    }

    /// A server may route by the path as sent or by its normal form. A refusal holds on either, and an allow needs both.
    pub fn holds(&self, RequestLine { method, path }: RequestLine, refuses: bool) -> bool {
        if !self.methods.is_empty() && !self.methods.iter().any(|listed| listed.eq_ignore_ascii_case(method)) {
            return false;
        }
        if self.covered.is_empty() {
            return true;
        }
        let holds_on = |names: &[&str], form: fn(&UrlGlob) -> &NameGlobs| {
            let fits = |glob: &Glob, name: &&str| glob.matches(name);
            let any = |globs: &[UrlGlob]| globs.iter().any(|glob| form(glob).matches(names, fits));
            any(&self.covered) && !any(&self.excepted)
        };
        let sent: Vec<_> = path.strip_prefix('/').unwrap_or(path).split_terminator('/').collect();
        let normal = || with_segments(path, |names| holds_on(names, |glob| &glob.normal));
        let as_sent = holds_on(&sent, |glob| &glob.as_sent);
        if refuses { as_sent || normal() } else { as_sent && normal() }
    }
}

fn read_method(text: &str) -> Result<String, Fault> {
    match text.find(|letter: char| !letter.is_ascii_alphabetic() && letter != '-') {
        Some(at) => Err(Fault::new(at, "a method has only letters")),
        None if text.eq_ignore_ascii_case("CONNECT") => {
            Err(Fault::new(0, "conditions judge the requests inside a CONNECT. A rule with none judges the CONNECT"))
        }
        None => Ok(text.to_ascii_uppercase()),
    }
}

impl UrlGlob {
    fn new(text: &str) -> Result<Self, Fault> {
        let anywhere = (text == "**" || text.starts_with("**/")).then_some(text);
        let rest = text.strip_prefix('/').or(anywhere).ok_or_else(|| Fault::new(0, "a URL's path starts with /"))?;
        if let Some(at) = text.find(['?', '#']) {
            return Err(Fault::new(at, "a rule sees the path without its query"));
        }
        if let Some(at) = text.find(['\\', ';', ' ']) {
            return Err(Fault::new(at, "servers read this character in different ways. Match it with *"));
        }
        let skipped = text.len() - rest.len();
        let as_sent = NameGlobs::new(rest).map_err(|(at, problem)| Fault::new(skipped + at, problem))?;
        let normal = NameGlobs::new(normal_path(text).trim_start_matches('/'));
        Ok(Self { as_sent, normal: normal.map_err(|(_, problem)| Fault::new(0, problem))? })
    }
}

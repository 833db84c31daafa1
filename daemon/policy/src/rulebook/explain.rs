//! Answers "what happens if this agent calls this tool?"

use super::contest::Stance;
use super::judge::{Judge, Judged};
use super::precedence::{Fit, Held, Match};
use super::reading::{Reading, Values};
use super::rule::strictness;
use super::ruling::Decision;
use super::{Actor, Rulebook, ToolCall, indexes_in};
use std::collections::{BTreeMap, HashSet};
use toolgate_api::{Action, Explanation, LocalKind, MatchedPolicy, Mode, PartVerdict, Policy};

const NEEDS_ARGUMENTS: &str = "its conditions need the call's arguments";

impl Rulebook {
    /// As far as the tool rules go: `outcome` is their verdict, and there are no warnings.
    pub fn explain(&self, agent: &Actor, call: &ToolCall) -> Explanation {
        let decision = self.decide(agent, &ToolCall { wants_parts: true, ..*call }, Stance::Strict);
        let (mut matches, mut parts, mut disabled) = (Vec::new(), Vec::new(), Vec::new());
        if let (Decision::ByParts { reading, judged }, Some(deciding)) = (&decision, decision.deciding()) {
            matches = matches_of(reading, deciding);
            parts = judged.iter().filter_map(|part| verdict_on(reading, part)).collect();
            disabled = self.disabled_matches(agent, reading);
        }
        let ruling = decision.ruling(&agent.workplace);
        let mut rivals = matches.iter().filter(|found| found.lost_because.as_deref() != Some(NEEDS_ARGUMENTS));
        let reason = match (rivals.next().map(|winner| &winner.policy.name), rivals.next()) {
            (None, _) => "No rule matches, so the call is allowed.".into(),
            (Some(_), _) if ruling.rule.is_none() => "The call runs nothing, so it is allowed.".into(),
            (Some(only), None) => format!("'{only}' is the only rule that matches."),
            (Some(winner), Some(MatchedPolicy { policy, lost_because, .. })) => {
                format!("'{winner}' wins over '{}': {}.", policy.name, lost_because.as_deref().unwrap_or_default())
            }
        };
        Explanation {
            action: ruling.action,
            rule: ruling.rule.map(|rule| rule.name.clone()),
            reason: ruling.doubt.into_iter().fold(reason, |reason, doubt| format!("{reason} {}", doubt.advice())),
            names: ruling.names,
            matches,
            mode: Mode::Enforce,
            outcome: ruling.action,
            outcome_reason: None,
            parts,
            marks: if ruling.action == Action::Deny { Vec::new() } else { self.marks(agent, call) },
            disabled,
            warnings: Vec::new(),
        }
    }

    fn disabled_matches(&self, agent: &Actor, reading: &Reading) -> Vec<Policy> {
        let indexes: Vec<_> = indexes_in(&self.disabled, agent.id).collect();
        let judged =
            Judge { indexes: &indexes, workplace: &agent.workplace, labels: agent.labels, stance: Stance::Strict }
                .judge(reading);
        let found = judged.iter().flat_map(rivals_of).map(|rival| &rival.found.rule.policy);
        found.map(|policy| (&policy.name, policy)).collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }
}

/// Every rule that has a say on the part. A rule may come more than once.
fn rivals_of<'a>(part: &Judged<'a>) -> impl Iterator<Item = Held<'a>> {
    let plain = part.contest.plain.iter().filter(|_| !part.is_operand).chain(&part.verdict.winner);
    part.verdict.held.iter().copied().chain(plain.map(|found| Held { found: *found, doubt: None }))
}

/// The winner comes first.
fn matches_of(reading: &Reading, part: &Judged) -> Vec<MatchedPolicy> {
    let wins = |rival: &Held| part.verdict.winner.is_some_and(|winner| winner.rank == rival.found.rank);
    let mut rivals: Vec<_> = rivals_of(part).collect();
    rivals.sort_by_key(|rival| (!wins(rival), rival.found.rank));
    let listed = |found: &Match, lost_because| {
        let name = part.contest.names.get(found.position).map(|name| name.text.clone());
        MatchedPolicy { policy: found.rule.policy.clone(), matched: name.unwrap_or_default(), lost_because }
    };
    let lost_because = |rival: &Held| match rivals.first().filter(|first| wins(first)) {
        Some(winner) => (!wins(rival)).then(|| why_it_lost(rival, winner)),
        None => Some("the part needs no allow".into()),
    };
    let mut matches: Vec<_> = rivals.iter().map(|rival| listed(&rival.found, lost_because(rival))).collect();
    if matches!(reading.call.values, Values::NotGiven) {
        matches
            .extend(part.contest.conditional(&reading.call).map(|found| listed(&found, Some(NEEDS_ARGUMENTS.into()))));
    }
    let mut seen = HashSet::new();
    matches.retain(|found| seen.insert(found.policy.name.clone()));
    matches
}

fn verdict_on(reading: &Reading, part: &Judged) -> Option<PartVerdict> {
    let (action, call) = (part.verdict.action(), reading.call_of(part));
    // Every word of a command is a possible read, and an unknown one is a possible write too.
    let is_own = part.part.and_then(|at| call.parts.get(at)?.kind()) == part.kind;
    if part.is_operand && action == Action::Allow && !(is_own && part.kind == Some(LocalKind::Write)) {
        return None;
    }
    let own_name = || call.names.first().map(|name| name.text.clone());
    Some(PartVerdict {
        name: part.kind.map(|kind| kind.name().into()).or_else(own_name)?,
        text: reading.text_of(part)?.into(),
        action,
        rule: part.verdict.winner.map(|winner| winner.rule.policy.name.clone()),
        unknown: part.verdict.doubt.map(|doubt| doubt.advice()),
    })
}

pub(super) fn why_it_lost(loser: &Held, winner: &Held) -> String {
    let (lost, won) = (loser.found.rank, winner.found.rank);
    let [lost_action, won_action] = [loser, winner].map(|rival| rival.found.rule.policy.action);
    let by_server = loser.found.allows_on_any_server() && winner.found.refuses_this_server();
    let names_no_server = "an allow that names no server never beats a deny or ask that names this one";
    match [loser, winner].map(|rival| rival.found.rule.condition.is_some()) {
        [false, false] if lost < won => names_no_server.into(),
        [false, true] if strictness(won_action) >= strictness(lost_action) => {
            "a rule whose conditions hold beats one without, if it is as strict".into()
        }
        [false, true] => "a rule whose conditions hold beats a stricter one, if it is as specific".into(),
        [true, _] if by_server => names_no_server.into(),
        [true, false] if lost_action == Action::Ask => "an ask loosens only deny *, and never by an unknown".into(),
        [true, false] if lost.specificity() <= won.specificity() => {
            "another rule whose conditions hold comes before it, and loosens nothing".into()
        }
        [true, true] if lost.priority != won.priority => {
            format!("priority {} comes before {}", won.priority, lost.priority)
        }
        [true, true] if lost_action != won_action => {
            format!("at one priority, {won_action} comes before {lost_action}")
        }
        [true, true] if loser.doubt.is_some() != winner.doubt.is_some() => "it holds only by an unknown".into(),
        _ => by_specificity(loser.found, winner.found),
    }
}

fn by_specificity(Match { rank: lost, .. }: Match, Match { rank: won, .. }: Match) -> String {
    if lost.fit != won.fit {
        match (won.fit, lost.fit) {
            (Fit::Star(fewer), Fit::Star(more)) => {
                format!("a star that covers {fewer} characters beats one for {more}")
            }
            (Fit::Exact, _) => "an exact name beats a star".into(),
            _ => "any other pattern beats *".into(),
        }
    } else if lost.names_no_server != won.names_no_server {
        "a pattern that names the server beats one that does not".into()
    } else if lost.for_every_agent != won.for_every_agent {
        "a rule for this agent beats one for every agent".into()
    } else if lost.priority != won.priority {
        format!("priority {} comes before {}", won.priority, lost.priority)
    } else {
        "all else is equal, and the smaller name wins".into()
    }
}

//! From the parts of a call to their verdicts.

use super::contest::{Contest, Slot, Stance, Subject, Verdict};
use super::index::{Index, Trait};
use super::names::Name;
use super::precedence::{Fit, Match};
use super::reading::{Call, Reading, Script, Values};
use super::rule::strictness;
use crate::conditions::{Doubt, MAX_PATH, Workplace};
use std::cell::OnceCell;
use std::rc::Rc;
use toolgate_api::{Action, Hints, Label, LocalKind};
use toolgate_parts::{Part, Reason, Unknown, What};

/// A part, or a call that has none, with its verdict.
pub struct Judged<'a> {
    /// Which of a script's calls it is in.
    pub call: Option<usize>,
    /// Which of that call's parts it is.
    pub part: Option<usize>,
    pub kind: Option<LocalKind>,
    pub is_operand: bool,
    /// It is whatever a script does that cannot be read.
    pub is_unknown_call: bool,
    pub verdict: Verdict<'a>,
    pub contest: Rc<Contest<'a>>,
}

impl Judged<'_> {
    /// Of equally strict verdicts, the one that rests on no unknown, and then the one that has a rule, says most.
    pub fn weight(&self) -> impl Ord + use<> {
        (strictness(self.verdict.action()), self.verdict.doubt.is_none(), self.verdict.winner.is_some())
    }
}

pub struct Judge<'a, 'b> {
    pub indexes: &'b [&'a Index],
    pub workplace: &'b Workplace<'b>,
    pub labels: &'b [Label],
    pub stance: Stance,
}

impl<'a> Judge<'a, '_> {
    /// At least one.
    pub fn judge(&self, reading: &Reading) -> Vec<Judged<'a>> {
        let mut judged = self.judge_call(&reading.call, None, None);
        let Some(Script { calls, unknown }) = &reading.script else { return judged };
        let Some(whole) = judged.first().map(|first| first.verdict.clone()) else { return judged };
        let by_star = |winner: Match| winner.rank.fit == Fit::Everything && winner.rule.condition.is_none();
        // Each call that `*` refuses says so itself.
        if (!calls.is_empty() || unknown.is_some()) && whole.winner.is_none_or(by_star) {
            judged.retain(|own| own.part.is_some());
        }
        for (at, call) in calls.iter().enumerate() {
            judged.extend(self.judge_call(call, Some(at), Some(&whole)));
        }
        judged.extend(unknown.as_ref().map(|(_, reason)| self.judge_unknown_call(&reading.call, *reason, &whole)));
        judged
    }

    fn judge_call(&self, call: &Call, at: Option<usize>, script: Option<&Verdict<'a>>) -> Vec<Judged<'a>> {
        let contests: [OnceCell<Rc<Contest<'a>>>; LocalKind::ALL.len() + 1] = Default::default();
        let contest_of = |kind: Option<LocalKind>| {
            let cell = &contests[kind.map_or(LocalKind::ALL.len(), |kind| kind as usize)];
            cell.get_or_init(|| Rc::new(Contest::new(self.indexes, call, kind)))
        };
        let is_listed = |contest: &Contest| contest.conditional(call).any(|found| found.rule.allows());
        let is_left_to_star = |contest: &Contest| contest.has_only_star() && !is_listed(contest);
        let script = script.filter(|_| is_left_to_star(contest_of(call.kind)));

        let mut judged = Vec::with_capacity(call.parts.len());
        let mut judge = |part: Option<usize>, kind: Option<LocalKind>, subject: Subject| {
            let contest = contest_of(kind);
            let mut verdict = contest.judge(call, &subject, self);
            let is_operand = subject.is_operand;
            match script {
                _ if is_operand && verdict.action() == Action::Allow => verdict.winner = None,
                Some(script) if verdict.held.is_empty() && is_left_to_star(contest) => verdict = script.clone(),
                _ => {}
            }
            let contest = contest.clone();
            judged.push(Judged { call: at, part, kind, is_operand, is_unknown_call: false, verdict, contest });
        };
        let mut command = Slot::Absent;
        for (position, part) in call.parts.iter().enumerate() {
            let (kind, mut subject) = (part.kind(), self.subject_of(part, call));
            if subject.is_file {
                subject.command = command;
            } else {
                command = subject.command;
            }
            judge(Some(position), kind, subject);
            // What cannot be read could name any file.
            if let (What::Unknown(_), Slot::Unknown(doubt), Some(LocalKind::Shell)) = (&part.what, command, kind) {
                for kind in [LocalKind::Read, LocalKind::Write] {
                    let places = Slot::Unknown(doubt);
                    let subject = Subject { command, places, is_file: true, is_operand: true, ..Subject::default() };
                    judge(Some(position), Some(kind), subject);
                }
            }
        }
        let needs_allow = |part: &Part| !matches!(&part.what, What::Read(file) | What::Write(file) if !file.definite);
        if !call.parts.iter().any(needs_allow) {
            judge(None, call.kind, Subject::default());
        }
        // A poll runs nothing, and an allow-list of commands would be of no use without it.
        if let ([poll], Some(LocalKind::Shell), false) =
            (&mut *judged, call.kind, matches!(call.values, Values::NotGiven))
            && call.parts.is_empty()
            && poll.verdict.held.is_empty()
            && poll.contest.has_only_star()
            && is_listed(&poll.contest)
        {
            poll.verdict = Verdict::default();
        }
        judged
    }

    fn subject_of<'p>(&'p self, part: &'p Part, call: &Call) -> Subject<'p> {
        let subject = Subject::default();
        match &part.what {
            What::Command(command) => Subject { command: Slot::Known(command), ..subject },
            What::Read(file) | What::Write(file) => {
                let places = match &file.path {
                    Some(path) if path.rest.len() <= MAX_PATH => {
                        Slot::Known(self.workplace.locate(file, path, matches!(part.what, What::Read(_))))
                    }
                    Some(_) if file.definite => Slot::Unknown(Doubt::Text(Reason::TooLarge)),
                    // In a record, a path that is left out may be any.
                    None if matches!(call.values, Values::Unseen) => Slot::Unknown(Doubt::Unseen),
                    _ => Slot::Absent,
                };
                Subject { places, is_file: true, is_operand: !file.definite, ..subject }
            }
            What::Fetch(url) => Subject { url: Slot::Known(url.as_deref()), ..subject },
            What::Call(_) => subject,
            What::Unknown(Unknown { kind, reason }) => {
                let doubt = if matches!(call.values, Values::Unseen) { Doubt::Unseen } else { Doubt::Text(*reason) };
                match kind {
                    Some(LocalKind::Fetch) => Subject { url: Slot::Unknown(doubt), ..subject },
                    Some(LocalKind::Shell) | None => Subject { command: Slot::Unknown(doubt), ..subject },
                    Some(_) => Subject { places: Slot::Unknown(doubt), is_file: true, ..subject },
                }
            }
        }
    }

    /// It could be a call of any tool, so it meets the strictest refusal that there is.
    fn judge_unknown_call(&self, script: &Call, reason: Reason, whole: &Verdict<'a>) -> Judged<'a> {
        let (names, values, parts) = (vec![Name::nameless()], Values::NotGiven, Vec::new());
        let nameless = Call { names, values, parts, hints: Hints::default(), scripted: None, ..*script };
        let contest = Rc::new(Contest::new(self.indexes, &nameless, None));
        let by_star = match self.indexes.iter().any(|index| index.has(Trait::AllowsByCondition)) {
            true => contest.judge(&nameless, &Subject::default(), self).winner,
            false => whole.winner,
        };
        let aimed = self.indexes.iter().filter_map(|index| index.strictest(self.labels)).filter_map(Match::on_own_name);
        let strictest = aimed.chain(by_star).max_by_key(|found| strictness(found.rule.policy.action));
        let winner = strictest.filter(|_| self.stance == Stance::Strict);
        let doubt = winner.filter(|winner| !winner.rule.allows()).map(|_| Doubt::Text(reason));
        let verdict = Verdict { winner, doubt, held: Vec::new() };
        Judged { call: None, part: None, kind: None, is_operand: false, is_unknown_call: true, verdict, contest }
    }
}

impl<'r> Reading<'r> {
    pub fn call_of(&self, judged: &Judged) -> &Call<'r> {
        judged.call.and_then(|at| self.script.as_ref()?.calls.get(at)).unwrap_or(&self.call)
    }

    /// The words that a refusal quotes. `None` where the verdict is on the call as a whole.
    pub fn text_of(&self, judged: &Judged) -> Option<&str> {
        let call = self.call_of(judged);
        let text = match judged.part {
            _ if judged.is_unknown_call => self.script.as_ref()?.unknown.as_ref().map(|(text, _)| text),
            Some(at) => call.parts.get(at).map(|part| &part.text),
            None => call.scripted.as_ref().map(|(_, text)| text),
        };
        text.map(String::as_str).filter(|text| !text.is_empty())
    }
}

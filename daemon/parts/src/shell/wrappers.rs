//! Programs that start other commands, and what they start.

use super::{
    options::{Argument, Arguments, lists},
    syntax::{ANY_WORDS, ONE_WORD, PIPE_NAME, Pattern, assignment, is_expansion, push_quoted},
};
use crate::glob::unescape;
use std::{borrow::Cow, slice};

pub enum Started<'a> {
    Command {
        words: Cow<'a, [Pattern]>,
        directory: Option<&'a str>,
    },
    /// These words, joined by spaces, are a shell line.
    Line(Cow<'a, [Pattern]>),
    /// The lines on standard input, or in the pipe that an operand names.
    Input {
        is_stdin: bool,
    },
    /// The same in another language, which is not read.
    ForeignInput {
        is_stdin: bool,
    },
}

/// A program that runs the command in its operands.
#[derive(Clone, Copy, Default)]
struct Wrapper {
    /// The subcommands that do so, if only they do.
    subcommands: &'static str,
    /// Options that take a value. Those of the next two fields must be among them.
    valued: &'static str,
    /// Options whose value is the command's directory.
    directory: &'static str,
    /// Options whose value is a shell line.
    line: &'static str,
    /// Options with which it runs nothing.
    inert: &'static str,
    /// Options with which, given no command, it starts a shell.
    shell: &'static str,
    /// How many operands come before the command.
    operands: usize,
}

fn wrapper(program: &str) -> Option<Wrapper> {
    let with = |valued| Wrapper { valued, ..Wrapper::default() };
    let under = |subcommands, valued| Wrapper { subcommands, ..with(valued) };
    Some(match program {
        "builtin" | "busybox" | "chronic" | "nohup" | "setsid" | "unbuffer" | "caffeinate" | "valgrind" => with(""),
        "command" => Wrapper { inert: "v V", ..with("") },
        "exec" => with("a"),
        "sudo" | "sudo-rs" | "doas" | "pkexec" | "run0" => Wrapper {
            directory: "D chdir",
            inert: "l list e edit",
            shell: "s i shell login",
            ..with("u g h p r t C D R T U user group host prompt role type close-from chdir chroot other-user")
        },
        "su" | "runuser" | "script" => {
            Wrapper { line: "c command", operands: usize::MAX, ..with("c s g G command shell group") }
        }
        "env" => Wrapper { directory: "C chdir", line: "S split-string", ..with("u a C S unset chdir split-string") },
        "timeout" => Wrapper { operands: 1, ..with("s k signal kill-after") },
        "time" => with("f o format output"),
        "nice" => with("n adjustment"),
        "ionice" => Wrapper { inert: "p pid", ..with("c n class classdata") },
        "chrt" | "taskset" => Wrapper { inert: "p pid", operands: 1, ..with("") },
        "chroot" => Wrapper { operands: 1, ..with("userspec groups") },
        "flock" => Wrapper { line: "c command", operands: 1, ..with("c w E command timeout wait conflict-exit-code") },
        "stdbuf" => with("i o e input output error"),
        "strace" | "ltrace" => with("a e o p s u E I P S"),
        "unshare" => with("R w S G root wd setuid setgid map-user map-group propagation"),
        "xvfb-run" => with("e f n p s w error-file auth-file server-num server-args"),
        "npx" | "bunx" | "pnpx" => Wrapper { line: "c call", ..with("c p w call package workspace") },
        "uvx" => with("p from with python"),
        "npm" | "pnpm" | "yarn" => under("exec dlx", "p w C F package workspace prefix dir filter"),
        "bundle" => under("exec", ""),
        "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "pipx" => {
            under("run", "p C with python project directory package extra group env-file spec")
        }
        "conda" | "mamba" | "micromamba" => under("run", "n p name prefix cwd"),
        _ => return None,
    })
}

/// What `program` starts, given the words after it.
pub fn started<'a>(program: &str, words: &'a [Pattern]) -> Vec<Started<'a>> {
    let one = match program {
        "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" | "fish" => shell(words),
        "eval" => Some(Started::Line(without_dashes(words).into())),
        "trap" => match without_dashes(words) {
            [line, _, ..] if !line.starts_with('-') => Some(Started::Line(slice::from_ref(line).into())),
            _ => None,
        },
        "source" | "." => without_dashes(words).first().and_then(|file| script_from_pipe(file)),
        "watch" => operands(words, "n interval").map(|words| Started::Line(words.into())),
        "xargs" => xargs(words),
        "find" => return find(words),
        "node" | "perl" | "ruby" | "php" => interpreter(words),
        // It is as often run this way as by its name, and rules on publishing look for it.
        _ if program.starts_with("python") && words.starts_with(&["-m".into(), "twine".into()]) => {
            Some(Started::Command { words: words[1..].into(), directory: None })
        }
        _ if program.starts_with("python") => interpreter(words),
        _ => wrapper(program).and_then(|wrapper| wrapper.started(words)),
    };
    one.into_iter().collect()
}

impl Wrapper {
    fn started(mut self, words: &[Pattern]) -> Option<Started<'_>> {
        let mut arguments = Arguments::new(words, self.valued);
        let (mut directory, mut starts_shell) = (None, self.operands == usize::MAX);
        while let Some(argument) = arguments.next() {
            match argument {
                Argument::Option { name, .. } if lists(self.inert, name) => return None,
                Argument::Option { name, value: Some(line) } if lists(self.line, name) => {
                    // `env -S` appends the other words. For the rest they are the line's `$0` and so on.
                    let rest = if matches!(name, "S" | "split-string") { arguments.rest() } else { &[] };
                    return Some(Started::Line([line.into()].into_iter().chain(rest.iter().cloned()).collect()));
                }
                Argument::Option { name, value } if lists(self.directory, name) => directory = value,
                Argument::Option { name, .. } => starts_shell |= lists(self.shell, name),
                Argument::Operand("-") => {}
                Argument::Operand(word) if !self.subcommands.is_empty() => {
                    lists(self.subcommands, word).then_some(())?;
                    self.subcommands = "";
                }
                Argument::Operand(_) if self.operands > 0 => self.operands -= 1,
                Argument::Operand(_) => {
                    let words = &words[words.len() - arguments.rest().len() - 1..];
                    return Some(Started::Command { words: words.into(), directory });
                }
            }
        }
        starts_shell.then_some(Started::Input { is_stdin: true })
    }
}

fn without_dashes(words: &[Pattern]) -> &[Pattern] {
    words.split_first().filter(|(first, _)| *first == "--").map_or(words, |(_, rest)| rest)
}

/// The words from the first operand on.
fn operands<'a>(words: &'a [Pattern], valued: &'a str) -> Option<&'a [Pattern]> {
    let mut arguments = Arguments::new(words, valued);
    arguments.find(|argument| matches!(argument, Argument::Operand(_)))?;
    Some(&words[words.len() - arguments.rest().len() - 1..])
}

fn shell(mut words: &[Pattern]) -> Option<Started<'_>> {
    let (mut has_line, mut reads_stdin) = (false, false);
    while let Some((option, rest)) = words.split_first().filter(|(word, _)| word.starts_with(['-', '+'])) {
        let values = match option.as_str() {
            "-" | "--" => {
                words = rest;
                break;
            }
            "--version" | "--help" => return None,
            "--rcfile" | "--init-file" => 1,
            long if long.starts_with("--") => 0,
            letters => {
                has_line |= letters.contains(|letter| letter == 'c' || is_expansion(letter));
                reads_stdin |= letters.contains('s');
                letters.matches(['o', 'O']).count()
            }
        };
        words = rest.get(values..).unwrap_or_default();
    }
    match words.first() {
        Some(line) if has_line => Some(Started::Line(slice::from_ref(line).into())),
        Some(file) if !reads_stdin => script_from_pipe(file),
        _ => Some(Started::Input { is_stdin: true }),
    }
}

/// Running a script file is an ordinary command, unless the file is a pipe.
fn script_from_pipe(file: &str) -> Option<Started<'static>> {
    let is_stdin = matches!(file, "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0");
    (is_stdin || file.contains(PIPE_NAME) || file.starts_with("/dev/fd/")).then_some(Started::Input { is_stdin })
}

fn interpreter(words: &[Pattern]) -> Option<Started<'_>> {
    let is_stdin = Arguments::new(words, "c e E m r W X eval").find_map(|argument| match argument {
        Argument::Option { name: "c" | "e" | "E" | "r" | "eval", value } => {
            Some(value.is_some_and(|code| code.chars().all(is_expansion)).then_some(false))
        }
        Argument::Option { name: "m" | "p" | "print" | "version", .. } => Some(None),
        Argument::Option { .. } => None,
        Argument::Operand("-" | "/dev/stdin") => Some(Some(true)),
        Argument::Operand(file) => Some(file.contains(PIPE_NAME).then_some(false)),
    });
    is_stdin.unwrap_or(Some(true)).map(|is_stdin| Started::ForeignInput { is_stdin })
}

fn xargs(words: &[Pattern]) -> Option<Started<'_>> {
    const VALUED: &str = "a d E I L n P s ?e ?i ?l arg-file delimiter max-args max-procs max-chars process-slot-var";
    let command = operands(words, VALUED)?;
    let own = Arguments::new(&words[..words.len() - command.len()], VALUED);
    let placeholder = own.fold(None, |found, argument| match argument {
        Argument::Option { name: "I" | "i" | "replace", value } => Some(value.unwrap_or("{}")),
        _ => found,
    });
    let words = match placeholder {
        Some(placeholder) => filled(command, placeholder),
        None => command.iter().cloned().chain([ANY_WORDS.into()]).collect(),
    };
    Some(Started::Command { words: words.into(), directory: None })
}

fn find(mut words: &[Pattern]) -> Vec<Started<'_>> {
    let mut started = Vec::new();
    while let Some(action) = words.iter().position(|word| lists("-exec -execdir -ok -okdir", word)) {
        let rest = &words[action + 1..];
        let ends = |at: usize| rest[at] == ";" || rest[at] == "+" && at > 0 && rest[at - 1].ends_with('}');
        let (command, after) = rest.split_at((0..rest.len()).find(|&at| ends(at)).unwrap_or(rest.len()));
        started.push(Started::Command { words: filled(command, "{}").into(), directory: None });
        words = after;
    }
    started
}

/// Puts an unknown wherever `placeholder` stands, however either is quoted.
fn filled(words: &[Pattern], placeholder: &str) -> Vec<Pattern> {
    let placeholder = unescape(placeholder);
    let fill = |word: &Pattern| {
        let text = unescape(word);
        if placeholder.is_empty() || !text.contains(&*placeholder) {
            return word.clone();
        }
        let mut filled = Pattern::new();
        push_quoted(&mut filled, &text.replace(&*placeholder, &ONE_WORD.to_string()));
        filled
    };
    words.iter().map(fill).collect()
}

/// Whether a command is `eval "$(pyenv init -)"` or the like. That is how these programs are sourced, and the command
/// says no more and no less than one that sources a script file.
pub fn sets_up_environment(command: &str) -> bool {
    const SETUPS: &str = "brew shellenv,conda shell.bash hook,direnv export,dircolors,fnm env,micromamba shell hook,\
        mise activate,mise env,nodenv init,opam env,pyenv init,pyenv virtualenv-init,rbenv init";
    let inside = |open, close| command.strip_prefix(open)?.strip_suffix(close);
    let Some(inner) = inside("eval \"$(", ")\"").or_else(|| inside("eval $(", ")")) else { return false };
    let is_listed =
        |setup| inner.strip_prefix(setup).is_some_and(|rest: &str| rest.is_empty() || rest.starts_with(' '));
    inner.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -.=".contains(&byte))
        && (matches!(inner, "ssh-agent" | "ssh-agent -s") || SETUPS.split(',').any(is_listed))
}

/// Splits `NAME=value` words, as `env` and `sudo` take them, from the command after them.
pub fn split_assignments(words: &[Pattern]) -> (&[Pattern], &[Pattern]) {
    words.split_at(words.iter().take_while(|word| assignment(word).is_some()).count())
}

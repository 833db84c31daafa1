//! The charset that a Content-Type declares. Express, Spring and aiohttp decode by it before they parse.

use encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// None, or a Unicode form that the body's own bytes show.
    Unicode,
    /// ASCII text means the same in it.
    Legacy(&'static Encoding),
    /// It may spell JSON in bytes that look like none, as UTF-7 and EBCDIC do.
    Opaque,
}

impl Charset {
    pub fn of(content_type: Option<&str>) -> Self {
        let parameters = content_type.unwrap_or_default().split([';', ',']).filter_map(|part| part.split_once('='));
        let labels = parameters.filter(|(name, _)| name.trim().trim_end_matches('*').eq_ignore_ascii_case("charset"));
        // Servers differ in which of two charsets they take.
        labels
            .map(|(_, label)| Self::named(label))
            .reduce(|a, b| if a == b { a } else { Self::Opaque })
            .unwrap_or(Self::Unicode)
    }

    fn named(label: &str) -> Self {
        let label = label.trim().trim_matches(['"', '\'']);
        let plain: String = label.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
        match plain.as_str() {
            "" | "utf8" | "utf8sig" | "utf8mb4" | "ucs2" | "unicode" => Self::Unicode,
            "utf16" | "utf16le" | "utf16be" | "utf32" | "utf32le" | "utf32be" => Self::Unicode,
            "binary" | "unknown8bit" | "latin1" | "cp437" | "cp850" => Self::Legacy(encoding_rs::WINDOWS_1252),
            "cp932" => Self::Legacy(encoding_rs::SHIFT_JIS),
            "cp936" => Self::Legacy(encoding_rs::GBK),
            "cp949" => Self::Legacy(encoding_rs::EUC_KR),
            "cp950" => Self::Legacy(encoding_rs::BIG5),
            _ => match Encoding::for_label(label.as_bytes()) {
                Some(encoding) if encoding.is_ascii_compatible() => Self::Legacy(encoding),
                _ => Self::Opaque,
            },
        }
    }
}

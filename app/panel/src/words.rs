//! English and Chinese. Each phrase stands beside its translation, so neither can be missing.

use std::time::Duration;

use engine::Outcome;
use evidence::{Code, Depth, Fault};

use crate::visit::Visit;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Language {
    #[default]
    English,
    Chinese,
}

impl Language {
    pub fn named(tag: &str) -> Option<Self> {
        [Self::English, Self::Chinese].into_iter().find(|language| tag.trim().get(..2) == language.tag().get(..2))
    }

    pub fn preferred(accept_language: &str) -> Self {
        accept_language.split(',').find_map(Self::named).unwrap_or_default()
    }

    pub fn tag(self) -> &'static str {
        ["en", "zh-Hans"][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["English", "中文"][self as usize]
    }

    pub fn other(self) -> Self {
        [Self::Chinese, Self::English][self as usize]
    }
}

impl Visit {
    pub fn t<'a>(&self, english: &'a str, chinese: &'a str) -> &'a str {
        [english, chinese][self.language as usize]
    }

    /// The engine's sentences are English, so in Chinese the kind of failure comes first.
    pub fn explain(&self, fault: &Fault) -> String {
        let kind = match fault.code {
            Code::InvalidArgument | Code::InvalidSetting => "填写的内容无效",
            Code::NotFound | Code::NotInLibrary | Code::SourceUnavailable => "找不到该内容",
            Code::PermissionDenied => "没有读取权限",
            Code::NotAFile | Code::EmptyFile | Code::NotMedia => "这不是视频或录音文件",
            Code::IncompleteFile => "文件不完整",
            Code::UnsupportedCodec | Code::NoTrack | Code::NoFormats => "无法解码所需的画面或声音",
            Code::ResourceLimit => "超出了限制",
            Code::ModelUnavailable => "缺少模型",
            Code::DiskFull => "磁盘已满",
            Code::QuotaExceeded => "存储配额已用完",
            Code::NewerFormat => "数据来自更新的版本",
            Code::StorageError => "无法读写数据",
            Code::InvalidUrl | Code::UnsafeUrl | Code::UnsupportedUrl | Code::UnsupportedPlatform => "不支持这个链接",
            Code::Private | Code::AgeRestricted | Code::MembersOnly | Code::Paid | Code::LoginRequired => {
                "该视频需要登录或付费"
            }
            Code::GeoBlocked | Code::BotCheck => "网站拒绝了来自本网络的访问",
            Code::RateLimited => "请求过于频繁，请稍后再试",
            Code::Live | Code::Removed | Code::Unavailable | Code::UnsupportedVideo => "目前不可用",
            Code::Network => "网络连接失败",
            Code::ExtractorBroken => "网站有变化，请更新 yt-dlp",
            Code::UpdateRejected => "更新未通过检查",
            Code::Cancelled => "已取消",
            Code::ProcessingFailed | Code::InternalError => "处理失败",
        };
        self.t(&fault.message, &format!("{kind}。{}", fault.message)).to_owned()
    }

    /// One of the engine's or the timeline's fixed words. Any other stays as it is.
    pub fn word<'a>(&self, english: &'a str) -> &'a str {
        let chinese = match english {
            "said" => "语音",
            "shown" => "画面",
            "sub" => "硬字幕",
            "caption" => "字幕",
            "sound" => "声音",
            "self-check" => "模型自检",
            "tuning" => "性能调优",
            "both" => "声画",
            "queued" => "排队中",
            "listening and watching" => "正在听、看",
            "listening" => "正在听",
            "watching" => "正在看",
            "waiting its turn" => "等待中",
            "making the sheet" => "正在生成缩略图",
            "completed" => "完成",
            "running" => "进行中",
            "data folder" => "数据文件夹",
            "models" => "模型",
            "confinement" => "进程隔离",
            "disk" => "磁盘",
            "Picture test" => "看图测试",
            "LAN" => "局域网",
            "Tunnel" => "隧道",
            "Tunnel settings" => "隧道设置",
            "Tunnel clock" => "系统时间",
            "Tunnel proxy" => "代理",
            "Tunnel name lookup" => "域名解析",
            "Tunnel connection" => "网络连接",
            "Tunnel certificate" => "证书",
            "Tunnel key" => "密钥",
            "Tunnel polling" => "隧道轮询",
            "Tunnel calls" => "收到的调用",
            "Tunnel answers" => "发出的应答",
            "Tunnel tools" => "工具",
            other => other,
        };
        self.t(english, chinese)
    }

    pub fn depth(&self, depth: &Depth) -> &'static str {
        match depth {
            Depth::Quick => self.t("Quick", "快速"),
            Depth::Standard => self.t("Standard", "标准"),
            Depth::Deep => self.t("Deep", "深入"),
        }
    }

    pub fn outcome(&self, outcome: &Outcome) -> &'static str {
        match outcome {
            Outcome::Passed => self.t("Good", "正常"),
            Outcome::Blocked => self.t("Blocked", "受阻"),
            Outcome::Failed => self.t("Failed", "失败"),
            Outcome::Skipped => self.t("Not yet", "未进行"),
        }
    }

    pub fn roughly(&self, length: &Duration) -> String {
        match length.as_secs() {
            seconds @ ..90 => format!("{} {}", seconds.max(1), self.t("s", "秒")),
            seconds @ ..5400 => format!("{} {}", (seconds + 30) / 60, self.t("min", "分钟")),
            seconds @ ..172_800 => format!("{} {}", (seconds + 1800) / 3600, self.t("h", "小时")),
            seconds => format!("{} {}", seconds / 86_400, self.t("days", "天")),
        }
    }

    pub fn size(&self, bytes: &u64) -> String {
        engine::size(*bytes)
    }
}

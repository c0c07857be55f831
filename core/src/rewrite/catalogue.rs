//! The errors that are recognised, and what is said in their place. Patterns ignore case; the first kind to match wins.

pub(super) struct Kind {
    pub name: &'static str,
    /// How the host or a provider begins this error. Only these can mark a text as an error.
    pub openings: &'static [&'static str],
    /// What gives the kind away anywhere in a text that is known to be an error.
    pub signs: &'static [&'static str],
    pub english: &'static str,
    pub chinese: &'static str,
}

impl Kind {
    pub fn rank(&self) -> Option<usize> {
        KINDS.iter().position(|kind| kind.name == self.name)
    }
}

pub(super) const KINDS: &[Kind] = &[
    Kind {
        name: "disk_full",
        openings: &["ENOSPC: ", "OpenClaw could not write local session data", "the Gateway state database was full"],
        signs: &["no space left on device", "disk is full", "ENOSPC", "SQLITE_FULL", "disk quota exceeded"],
        english: "The disk of the machine that runs this assistant is full. Free some space there, then send your message again.",
        chinese: "运行助手的机器磁盘已满。请先清理出一些空间，再重新发送消息。",
    },
    Kind {
        name: "working_directory_gone",
        openings: &[
            "ENOENT: .*(uv_cwd|chdir)",
            "This agent's workspace is missing",
            "OpenClaw workspace appears to have disappeared",
        ],
        signs: &[
            "uv_cwd",
            "ENOENT.*(cwd|chdir)",
            "WorkspaceVanishedError",
            "working directory .*(not exist|no longer|removed|deleted)",
        ],
        english: "The assistant's working folder was moved or deleted. Put it back, then restart the gateway.",
        chinese: "助手的工作目录已被移动或删除。请恢复该目录，然后重启网关。",
    },
    Kind {
        name: "gateway_restarting",
        openings: &[r"Gateway is restarting\. Please wait", "Gateway is draining"],
        signs: &["gateway is (restarting|draining)", "GatewayDrainingError"],
        english: "The gateway is starting up again. Give it a few seconds, then resend your message.",
        chinese: "网关正在重启。请等几秒钟，再重新发送消息。",
    },
    Kind {
        name: "sensitive_content",
        openings: &["The request failed because the (input|output) .{0,30}may contain"],
        signs: &[
            "SensitiveContent",
            "sensitive (information|content)",
            "content[_ ](filter|policy|management policy)",
            "data_?inspection_?failed",
            "inappropriate content",
            "敏感",
        ],
        english: "The model's provider refused this conversation as sensitive. Reword your message, or send /new if earlier content is the cause.",
        chinese: "模型服务商认为对话含有敏感内容，已拒绝处理。请换一种说法；如果是之前的内容所致，请发送 /new 开启新对话。",
    },
    Kind {
        name: "plan_expired",
        openings: &["Your account .{0,40}does not have a valid .{0,20}subscription"],
        signs: &[
            "InvalidSubscription",
            "(subscription|plan) (has |is )?expired",
            "not have a valid .{0,20}subscription",
            "套餐已(到|过)期",
        ],
        english: "The plan for this model has run out or was never bought. Renew it in the provider's console, or pick another model with /model.",
        chinese: "该模型的套餐已到期或尚未订阅。请到服务商控制台续订，或用 /model 换一个模型。",
    },
    Kind {
        name: "billing_overdue",
        openings: &[
            "The request failed because your account has an overdue balance",
            r"(API provider|[a-z0-9_-]+( \([^)]+\))?) returned a billing error — ",
            "[a-z0-9_-]+ rejected the request — looks like a billing issue",
            "You exceeded your current quota, please check",
            "Your credit balance is too low to access",
        ],
        signs: &[
            "overdue",
            "arrearage",
            "insufficient[_ ](quota|balance|credits|funds)",
            "provider billing issue",
            "payment required",
            r"(^|HTTP )402\b",
            "欠费|余额不足",
        ],
        english: "The account at the model's provider is out of credit or has an unpaid bill. Settle it there, then send your message again.",
        chinese: "模型服务商的账户已欠费或余额不足。请充值后重新发送消息。",
    },
    Kind {
        name: "model_not_activated",
        openings: &["Your account .{0,40}has not activated the model"],
        signs: &[
            "ModelNotOpen",
            "ServiceNotOpen",
            "not activated the model",
            "model .{0,60}not (been )?activated",
            "未开通",
        ],
        english: "This model is not switched on for the account. Activate it in the provider's console, or pick another with /model.",
        chinese: "当前账号尚未开通这个模型。请到服务商控制台开通，或用 /model 换一个模型。",
    },
    Kind {
        name: "no_key_for_provider",
        openings: &[
            "No API key (found|resolved) for provider",
            "Missing API key for (provider|OpenAI on|the selected provider)",
        ],
        signs: &["No API key (found|resolved) for"],
        english: "No API key is set up for this model's provider. Add one with `openclaw configure`, or pick another model with /model.",
        chinese: "还没有为这个模型的服务商配置 API 密钥。请运行 `openclaw configure` 添加，或用 /model 换一个模型。",
    },
    Kind {
        name: "key_malformed",
        openings: &["The API key format is incorrect"],
        signs: &["API key.{0,20}(format|malformed)", "malformed.{0,20}(key|token)"],
        english: "The API key is not in the form that the provider expects. Copy it again, whole and without spaces, and set it with `openclaw configure`.",
        chinese: "API 密钥的格式不对。请重新完整复制（不要带空格），再用 `openclaw configure` 设置。",
    },
    Kind {
        name: "key_inactive",
        openings: &["The API key status is not active", "Inline API key for provider .{1,80} is temporarily disabled"],
        signs: &["API key.{0,30}(not active|inactive|disabled|revoked|expired|deactivated)"],
        english: "The API key is not usable at present. Check in the provider's console that it is enabled, or set a new one with `openclaw configure`.",
        chinese: "API 密钥目前不可用。请到服务商控制台确认它已启用，或用 `openclaw configure` 换一个新的。",
    },
    Kind {
        name: "key_missing",
        openings: &[
            r"Authentication failed (\(provider returned|at the provider)",
            r"LLM request unauthorized\.",
            "Incorrect API key provided",
            "The API key (doesn't exist|(or AK/SK )?in the request is missing)",
            "You didn't provide an API key",
        ],
        signs: &[
            "invalid.{0,3}api.key",
            "API key.{0,30}(missing|invalid)",
            "authentication.?(failed|error|was rejected)",
            r"(^|HTTP )401\b",
        ],
        english: "The model's provider got no API key that it accepts. Set a valid one, or sign in again, with `openclaw configure`.",
        chinese: "模型服务商没有收到有效的 API 密钥。请运行 `openclaw configure` 设置正确的密钥或重新登录。",
    },
    Kind {
        name: "too_many_tokens_with_images",
        openings: &["Total tokens of (image and text|multi-modal content and text) exceed"],
        signs: &["tokens of (image|multi-modal)", "images? .{0,40}exceeds? .{0,30}tokens", "too many images"],
        english: "The images and text together are more than the model can take. Send fewer or smaller images, or start afresh with /new.",
        chinese: "图片和文字加起来超出了模型的上限。请减少或压缩图片，或发送 /new 开启新对话。",
    },
    Kind {
        name: "conversation_was_reset",
        openings: &[r"(Context limit exceeded( during compaction)?|Message ordering conflict)\. I've reset"],
        signs: &[],
        english: "This conversation had become too long or disordered for the model, so a new one was started. Send your message again, with any background it needs.",
        chinese: "这段对话过长或消息顺序错乱，已自动开启新对话。请重新发送消息，并补充必要的背景。",
    },
    Kind {
        name: "context_overflow",
        openings: &[
            "Context overflow(:| —) (prompt too large|this conversation is too large)",
            "Auto-compaction could not recover this turn",
            r"This model's maximum context length is \d",
        ],
        signs: &[
            "context.(overflow|length.exceeded|limit exceeded|window)",
            "maximum context length",
            "prompt is too long",
            "上下文.{0,6}(过长|超)",
        ],
        english: "This conversation is now too long for the model. Send /compact to shorten it, or /new to start afresh.",
        chinese: "这段对话已超出模型的长度上限。请发送 /compact 压缩对话，或发送 /new 开启新对话。",
    },
    Kind {
        name: "message_ordering",
        openings: &[
            "Message ordering conflict - please",
            "The model provider rejected the conversation state",
            "LockedWorkspace history was corrupted",
        ],
        signs: &["ordering conflict", "roles must alternate", "incorrect role information"],
        english: "The model rejected the order of this conversation's messages. Try once more; if it happens again, send /new.",
        chinese: "这段对话的消息顺序有冲突，模型无法处理。请再试一次；如果仍然失败，请发送 /new 开启新对话。",
    },
    Kind {
        name: "thinking_parameters",
        openings: &[
            "Reasoning is required for this model endpoint",
            "Invalid combination of reasoning_effort and thinking",
        ],
        signs: &[
            "reasoning[_.]effort",
            "budget_tokens|thinking_budget|enable_thinking",
            "(invalid|unsupported|parameter).{0,40}thinking",
            "thinking.{0,60}(not (valid|supported)|invalid|unsupported)",
        ],
        english: "This model does not accept the current thinking level. Choose another, such as /think low or /think off, and try again.",
        chinese: "这个模型不支持当前的思考设置。请换一个级别（例如 /think low 或 /think off）后重试。",
    },
    Kind {
        name: "burst_protection",
        openings: &["System protection triggered by request burst"],
        signs: &["RequestBurstTooFast", "request burst", "limit_burst_rate", "rate increased too quickly"],
        english: "Requests rose so quickly that the model's provider is holding them back. Pause for a moment, then continue more slowly.",
        chinese: "请求量短时间内增长过快，触发了服务商的突发流量保护。请稍停片刻，再放慢速度继续。",
    },
    Kind {
        name: "overloaded",
        openings: &[
            r"The AI service is temporarily (overloaded|unavailable)(\. Please| \(HTTP)",
            "The model provider returned a temporary internal error",
            "Selected model is at capacity",
            "LLM request failed: provider returned an internal error",
            "The server had an error while processing your request",
            r"The service is temporarily unavailable\.$",
            "The service (encountered an unexpected internal error|is currently unable to handle)",
        ],
        signs: &[
            "(provider|server|is|currently) ?overloaded",
            "overloaded_error",
            "internal.?(server|service)?.?error",
            "service.unavailable",
            "bad gateway",
            r"(^|HTTP )5\d\d\b",
        ],
        english: "The model's service is overloaded or has a fault on its side. Try again in a few minutes, or pick another model with /model.",
        chinese: "模型服务繁忙或出现故障。请过几分钟再试，或用 /model 换一个模型。",
    },
    Kind {
        name: "rate_limit",
        openings: &[
            r"API rate limit reached\. Please",
            "The model request was rate-limited",
            "The AI service is temporarily rate-limited",
            r"LLM request rate limited\.",
            "All attempted models were rate-limited",
            "Rate-limited — ready in",
            "Rate limit reached for ",
            "The model provider returned HTTP 429",
            r"The (Requests|Tokens) Per Minute ?\(",
        ],
        signs: &["rate.?limit", "too.?many.?requests", "quota.?exceeded", r"(^|HTTP )429\b", "限流"],
        english: "The model has had more requests than its provider allows for now. Wait a minute, then send your message again.",
        chinese: "请求次数已达到模型服务商的限额。请等一分钟左右，再重新发送消息。",
    },
    Kind {
        name: "timeout",
        openings: &["Request timed out before a response was generated", r"(LLM )?request timed out\.$"],
        signs: &["timed out", "ETIMEDOUT", "timeout"],
        english: "The model took too long to answer. Send your message again, or split the task into smaller steps.",
        chinese: "模型响应超时。请重新发送消息，或把任务拆成几个小步骤。",
    },
    Kind {
        name: "unknown_model",
        openings: &["Unknown model: ", "The configured model is unavailable from the provider"],
        signs: &["model.not.found", "InvalidEndpointOrModel", "model .{0,80}does not exist"],
        english: "The provider does not know the selected model. Pick another with /model, or correct its name in OpenClaw's settings.",
        chinese: "服务商没有所选的模型。请用 /model 换一个，或在 OpenClaw 的配置中更正模型名称。",
    },
    Kind {
        name: "unknown_error",
        openings: &[
            r"LLM request failed( with an unknown error)?\.$",
            r"The AI service returned an error\. Please",
            "Something went wrong while processing your request",
            r"Agent couldn't generate a response\. Please try again\.$",
            r"Agent run failed \((model|provider): ",
            r"(An )?unknown error( occurred)?\.?$",
            "LLM request failed: provider rejected the request schema",
        ],
        signs: &["unknown error"],
        english: "The model failed without saying why. Try again; if it keeps failing, send /new or look at `openclaw logs`.",
        chinese: "模型出错了，但没有给出原因。请重试；如果一直失败，请发送 /new 开启新对话，或运行 `openclaw logs` 查看日志。",
    },
];

/* What a setting may hold, and how it reads as a variable. No I/O. */

#ifndef NGX_RIVET_SETTINGS_TEXT_H
#define NGX_RIVET_SETTINGS_TEXT_H

#include "core/text.h"


/* UTF-8 without NUL, which is how UTF-16 shows. */
ngx_flag_t ngx_rivet_setting_is_text(const ngx_str_t *text);

/*
 * Writes "text" as one line that is safe in a header or a log: trimmed, with
 * one space for each run of blanks that holds a control character. Returns the
 * length, which is never more than that of "text".
 */
size_t ngx_rivet_setting_fold(u_char *line, const ngx_str_t *text);

#endif

#include "settings/text.h"


#define ngx_rivet_setting_is_blank(c) ((c) <= ' ' || (c) == 0x7f)


ngx_flag_t
ngx_rivet_setting_is_text(const ngx_str_t *text)
{
    return text->len == 0
           || (memchr(text->data, '\0', text->len) == NULL
               && ngx_rivet_text_is_utf8(text));
}


size_t
ngx_rivet_setting_fold(u_char *line, const ngx_str_t *text)
{
    size_t     i, len, blanks;
    ngx_str_t  rest = *text;
    ngx_flag_t control;

    ngx_rivet_text_trim(&rest);

    len = 0;
    blanks = 0;
    control = 0;

    for (i = 0; i < rest.len; i++) {

        if (ngx_rivet_setting_is_blank(rest.data[i])) {
            control |= rest.data[i] != ' ';
            blanks++;
            continue;
        }

        if (len) {
            blanks = control ? 1 : blanks;
            ngx_memset(line + len, ' ', blanks);
            len += blanks;
        }

        line[len++] = rest.data[i];
        blanks = 0;
        control = 0;
    }

    return len;
}

/* "rivet_config": a variable that follows a shared setting. */

#ifndef NGX_HTTP_RIVET_API_VARIABLE_H
#define NGX_HTTP_RIVET_API_VARIABLE_H

#include "http/module.h"
#include "settings/settings.h"


/* Reads the directive's arguments, and declares its variable. */
char *ngx_http_rivet_setting_declare(ngx_conf_t           *cf,
                                     ngx_rivet_settings_t *settings);

#endif

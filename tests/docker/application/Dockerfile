# An application's image, as in docs/deployment.md.
FROM oxphp:official
USER 0:0
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libicu-dev libpq-dev \
    && docker-php-ext-install intl mysqli pdo_mysql pgsql \
    && rm -rf /var/lib/apt/lists/* /var/www/html/public
RUN echo 'date.timezone = Europe/Lisbon' > "$PHP_INI_DIR/conf.d/application.ini"
COPY . /var/www/html
ENV ENTRY_FILE=index.php
USER 33:33

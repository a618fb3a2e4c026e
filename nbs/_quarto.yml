project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    toc: true
    css: styles.css
    code-overflow: scroll
    grid:
      body-width: 900px

website:
  title: textlinks
  search: true

metadata-files: [sidebar.yml]
